// Makes passes that are written in C known to MLIR, with options and by name.
#include "dialect/shim.h"
#include "passes/table.h"

#include <mlir-c/Dialect/Arith.h>
#include <mlir-c/Dialect/ControlFlow.h>
#include <mlir-c/Dialect/Func.h>
#include <mlir-c/Dialect/Linalg.h>
#include <mlir-c/Dialect/Math.h>
#include <mlir-c/Dialect/SCF.h>
#include <mlir-c/Dialect/Tensor.h>
#include <mlir/CAPI/IR.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Transforms/Passes.h>

#include <mutex>

using namespace mlir;
using llvm::cl::desc;

namespace {
// Every pass takes the same options, and the passes of a pipeline share one set.
struct Options : PassPipelineOptions<Options> {
  ListOption<std::string> host{*this, "host", desc("Globs for what stays on the host")};
  Option<bool> strict{*this, "strict", desc("Fail where a call falls back to the host")};
  Option<bool> freeze{*this, "freeze", desc("Take weights to be unchanging")};
  Option<bool> remarks{*this, "remarks", desc("Explain each host call"), llvm::cl::init(true)};
  Option<std::string> target{*this, "target", desc("The library of the target")};
  Option<std::string> accept{*this, "accept", desc("Globs for the ops that the device takes")};
  Option<std::string> passes{*this, "passes", desc("Your own pipeline, run before lowering")};
  ListOption<std::string> plugins{*this, "plugins", desc("Libraries that hold your passes")};
  Option<std::string> dump{*this, "dump", desc("A folder for the IR after each stage")};

  LogicalResult read(StringRef text, function_ref<LogicalResult(const Twine &)> onError) {
    std::string message;
    llvm::raw_string_ostream stream(message);
    if (failed(parseFromString(text, stream)))
      return onError(message);
    FxError error;
    if (!target.empty() || !accept.empty()) {
      device.reset(fxSelectDevice(target.c_str(), accept.c_str(), &error));
      if (!device)
        return onError(error.message);
    }
    forC = {.device = device.get(),
            .host = listOf(host, hostTexts),
            .strict = strict,
            .freeze = freeze,
            .remarks = remarks,
            .passes = passes.c_str(),
            .plugins = listOf(plugins, pluginTexts),
            .dump = dump.c_str()};
    return success();
  }

  FxPassOptions forC{};

private:
  static FxTextList listOf(ArrayRef<std::string> strings, SmallVector<const char *> &texts) {
    texts = llvm::map_to_vector(strings, [](const std::string &text) { return text.c_str(); });
    return {texts.data(), texts.size()};
  }

  SmallVector<const char *> hostTexts, pluginTexts;
  std::unique_ptr<FxDevice, decltype(&fxReleaseDevice)> device{nullptr, fxReleaseDevice};
};

void addUpstreamDialects(DialectRegistry &registry) {
  for (auto handle :
       {mlirGetDialectHandle__func__, mlirGetDialectHandle__arith__, mlirGetDialectHandle__math__,
        mlirGetDialectHandle__tensor__, mlirGetDialectHandle__linalg__, mlirGetDialectHandle__scf__,
        mlirGetDialectHandle__cf__})
    mlirDialectHandleInsertDialect(handle(), wrap(&registry));
}

class TablePass : public PassWrapper<TablePass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TablePass)

  TablePass(const FxPass *pass, std::shared_ptr<Options> options, bool isFirst, bool isLast)
      : pass(pass), options(std::move(options)), isFirst(isFirst), isLast(isLast) {}

  StringRef getName() const override { return pass->name; }
  StringRef getArgument() const override { return pass->name; }
  StringRef getDescription() const override { return pass->summary; }

  LogicalResult initializeOptions(StringRef text,
                                  function_ref<LogicalResult(const Twine &)> onError) override {
    return options->read(text, onError);
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    fxRegisterDialects(wrap(&registry));
    if (pass->makesUpstreamOps)
      addUpstreamDialects(registry);
  }

  void runOnOperation() override {
    if (!fxApplyPass(pass, wrap(getOperation().getOperation()), &options->forC, isFirst, isLast))
      signalPassFailure();
    // This spares the verifier, which takes longer than most passes, until the pipeline's end.
    if (!isLast)
      markAllAnalysesPreserved();
  }

private:
  const FxPass *pass;
  std::shared_ptr<Options> options;
  bool isFirst, isLast;
};

class UserPass : public PassWrapper<UserPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(UserPass)

  explicit UserPass(const FxUserPass *pass) : pass(pass) {}

  StringRef getName() const override { return pass->name; }
  StringRef getArgument() const override { return pass->name; }
  StringRef getDescription() const override { return pass->summary; }

  void runOnOperation() override {
    if (!pass->run(wrap(getOperation().getOperation())))
      signalPassFailure();
  }

private:
  const FxUserPass *pass;
};

LogicalResult buildPipeline(OpPassManager &manager, StringRef text,
                            function_ref<LogicalResult(const Twine &)> onError) {
  auto options = std::make_shared<Options>();
  if (failed(options->read(text, onError)))
    return failure();
  for (size_t i = 0; const FxPass *pass = fxPipelineStage(&options->forC, i); i++)
    manager.addPass(std::make_unique<TablePass>(pass, options, i == 0,
                                                !fxPipelineStage(&options->forC, i + 1)));
  return success();
}
} // namespace

void fxRegisterPasses() {
  static std::once_flag once;
  std::call_once(once, [] {
    registerTransformsPasses();
    for (size_t i = 0; const FxPass *pass = fxPassAt(i); i++)
      registerPass([pass] {
        return std::make_unique<TablePass>(pass, std::make_shared<Options>(), true, true);
      });
    registerPassPipeline("fx-to-device", "Split each graph between the device and the host",
                         buildPipeline, [](auto describe) { describe(Options()); });
  });
}

bool fxRegisterUserPass(const FxUserPass *pass) {
  static llvm::StringMap<const FxUserPass *> latest;
  if (!latest.contains(pass->name) && PassInfo::lookup(pass->name))
    return false;
  const FxUserPass *&slot = latest[pass->name] = pass;
  registerPass([&slot] { return std::make_unique<UserPass>(slot); });
  return true;
}

void fxLoadUpstreamDialects(MlirContext context) {
  DialectRegistry registry;
  addUpstreamDialects(registry);
  unwrap(context)->appendDialectRegistry(registry);
  unwrap(context)->loadAllAvailableDialects();
}
