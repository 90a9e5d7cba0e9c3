// mlir-opt with both dialects and their passes. It reads the file itself, to let C check it
// before MLIR does.
#include "dialect/input.h"
#include "tools/Tool.h"

#include <llvm/Support/InitLLVM.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/ToolOutputFile.h>
#include <mlir/CAPI/Support.h>
#include <mlir/Support/FileUtilities.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

using namespace mlir;

static int fail(const Twine &message) {
  llvm::errs() << message << '\n';
  return EXIT_FAILURE;
}

int main(int argc, char **argv) {
  DialectRegistry registry = registerEverything();
  auto [inputName, outputName] = registerAndParseCLIOptions(
      argc, argv, "Splits PyTorch graphs between a device and the host\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, inputName, outputName, registry));

  llvm::InitLLVM initialization(argc, argv);
  std::string message;
  std::unique_ptr<llvm::MemoryBuffer> input = openInputFile(inputName, &message);
  auto output = input ? openOutputFile(outputName, &message) : nullptr;
  if (!output)
    return fail(message);
  MlirStringRef text = wrap(input->getBuffer());
  FxError error;
  if (fxIsBytecode(text)) {
    MLIRContext context(registry, MLIRContext::Threading::DISABLED);
    context.allowUnregisteredDialects(config.shouldAllowUnregisteredDialects());
    if (!fxVerifyBytecode(wrap(&context), text, &error))
      return fail(input->getBufferIdentifier() + ":0:0: error: " + error.message);
  } else if (size_t line = 0; !fxVerifyText(&text, &line, &error)) {
    return fail(input->getBufferIdentifier() + ":" + Twine(line) + ":1: error: " + error.message);
  }
  auto buffer = llvm::MemoryBuffer::getMemBuffer(unwrap(text), input->getBufferIdentifier());
  if (failed(MlirOptMain(output->os(), std::move(buffer), registry, config)))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}
