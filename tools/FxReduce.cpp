// mlir-reduce, with both dialects and their passes, and the pass fx-shrink.
#include "tools/Tool.h"
#include "tools/shrink.h"

#include <mlir/Pass/Pass.h>
#include <mlir/Reducer/Tester.h>
#include <mlir/Tools/mlir-reduce/MlirReduceMain.h>

using namespace mlir;

namespace {
class ShrinkPass : public PassWrapper<ShrinkPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ShrinkPass)

  ShrinkPass() = default;
  ShrinkPass(const ShrinkPass &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "fx-shrink"; }
  StringRef getDescription() const override { return "Take out ops while a test still fails"; }

  void runOnOperation() override {
    Tester tester(test, {});
    auto fails = [](MlirOperation module, void *tester) {
      return static_cast<Tester *>(tester)->isInteresting(cast<ModuleOp>(unwrap(module))).first ==
             Tester::Interestingness::True;
    };
    MlirOperation module = wrap(getOperation().getOperation());
    if (fails(module, &tester))
      return fxShrink(module, fails, &tester);
    emitError(getOperation().getLoc(), "the test must fail on the input");
    signalPassFailure();
  }

private:
  Option<std::string> test{*this, "test", llvm::cl::desc("A program that takes a file's path")};
};
} // namespace

int main(int argc, char **argv) {
  MLIRContext context(registerEverything());
  PassRegistration<ShrinkPass> registration;
  return failed(mlirReduceMain(argc, argv, context));
}
