// A whole target: it takes four ops on f32 tensors of fixed shape, and interprets them.
//
//   fxmlir config --cflags | xargs cc -shared -fPIC -O2 tiny.c -o libtiny.so -lm
#include <fxmlir/target.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The first four are the ops that the device takes. The others move a launch's inputs and results.
typedef enum { ADD, MUL, TANH, MATMUL, READ, WRITE } Opcode;
static const char *const names[] = {"device.add", "device.mul", "device.tanh", "device.matmul"};

// A launch is compiled to a Header and its instructions. `a`, `b` and `result` are values' ids.
typedef struct {
  size_t valueCount, instructionCount;
} Header;
typedef struct {
  Opcode opcode;
  size_t result, a, b, count;
  size_t columns, depth; // For MATMUL.
} Instruction;

static Opcode findOpcode(const char *name) {
  Opcode opcode = ADD;
  while (opcode != READ && strcmp(name, names[opcode]) != 0)
    opcode++;
  return opcode;
}

static const char *accepts(void *state, const FxOp *op) {
  (void)state;
  if (findOpcode(op->name) == READ)
    return "it has only add, mul, tanh and matmul";
  for (size_t i = 0; i < op->inputCount; i++) {
    const FxValue *input = op->inputs[i];
    if (input->dtype != FX_F32)
      return "it computes only in f32";
    if (findOpcode(op->name) == MATMUL && input->rank != 2)
      return "it has no batched matmul";
    for (size_t axis = 0; axis < input->rank; axis++)
      if (input->shape[axis] < 0)
        return "it needs fixed shapes";
  }
  return NULL;
}

static void emit(FxWriter *writer, Instruction instruction, const FxValue *value) {
  instruction.result = value->id;
  instruction.count = 1;
  for (size_t axis = 0; axis < value->rank; axis++)
    instruction.count *= (size_t)value->shape[axis];
  writer->write(writer, &instruction, sizeof instruction);
}

static bool compile(void *state, const FxLaunch *launch, FxWriter *writer, FxError *error) {
  (void)state, (void)error;
  Header header = {launch->valueCount, launch->inputCount + launch->opCount + launch->resultCount};
  writer->write(writer, &header, sizeof header);
  for (size_t i = 0; i < launch->inputCount; i++)
    emit(writer, (Instruction){.opcode = READ, .a = i}, launch->inputs[i]->value);
  for (size_t i = 0; i < launch->opCount; i++) {
    const FxOp *op = launch->ops[i];
    const FxValue *a = op->inputs[0], *b = op->inputs[op->inputCount - 1];
    Instruction instruction = {.opcode = findOpcode(op->name), .a = a->id, .b = b->id};
    if (instruction.opcode == MATMUL) {
      instruction.depth = (size_t)b->shape[0];
      instruction.columns = (size_t)b->shape[1];
    }
    emit(writer, instruction, op->results[0]);
  }
  for (size_t i = 0; i < launch->resultCount; i++)
    emit(writer, (Instruction){.opcode = WRITE, .a = i}, launch->results[i]->value);
  return true;
}

// The bytes stay valid until `unload`, so they can be the executable themselves.
static void *load(void *state, const void *bytes, size_t count, FxError *error) {
  (void)state, (void)count, (void)error;
  return (void *)bytes;
}

static void unload(void *state, void *executable) { (void)state, (void)executable; }

static float compute(const Instruction *op, const float *a, const float *b, size_t i) {
  if (op->opcode != MATMUL)
    return op->opcode == ADD ? a[i] + b[i] : op->opcode == MUL ? a[i] * b[i] : tanhf(a[i]);
  float sum = 0;
  for (size_t k = 0; k < op->depth; k++)
    sum += a[i / op->columns * op->depth + k] * b[k * op->columns + i % op->columns];
  return sum;
}

static bool execute(const Instruction *op, float **values, const FxLaunchCall *call) {
  size_t bytes = op->count * sizeof(float);
  if (op->opcode == WRITE) {
    if (bytes)
      memcpy(call->results[op->a], values[op->result], bytes);
    return true;
  }
  float *result = values[op->result] = malloc(bytes + 1);
  for (size_t i = 0; result && i < op->count; i++)
    result[i] = op->opcode == READ ? ((const float *)call->inputs[op->a])[i]
                                   : compute(op, values[op->a], values[op->b], i);
  return result;
}

static bool launch(void *state, void *executable, const FxLaunchCall *call, FxError *error) {
  (void)state;
  const Header *header = executable;
  const Instruction *instructions = (const Instruction *)(header + 1);
  float **values = calloc(header->valueCount, sizeof *values);
  bool ok = values;
  for (size_t i = 0; ok && i < header->instructionCount; i++)
    ok = execute(&instructions[i], values, call);
  for (size_t i = 0; values && i < header->valueCount; i++)
    free(values[i]);
  free(values);
  if (!ok) {
    error->kind = FX_ERROR_MEMORY;
    snprintf(error->message, sizeof error->message, "out of memory");
  }
  return ok;
}

const FxTarget *fxGetTarget(void) {
  static const FxTarget target = {
      .version = FX_TARGET_VERSION,
      .structSize = sizeof(FxTarget),
      .name = "tiny",
      .accepts = accepts,
      .compile = compile,
      .load = load,
      .unload = unload,
      .launch = launch,
  };
  return &target;
}
