// mlir-reduce, with both dialects and their passes, and a way to take an op out of a chain.
#include "tools/Tool.h"
#include "tools/reduce.h"

#include <mlir/IR/PatternMatch.h>
#include <mlir/Reducer/ReductionPatternInterface.h>
#include <mlir/Tools/mlir-reduce/MlirReduceMain.h>

using namespace mlir;

namespace {
struct Bypass : RewritePattern {
  explicit Bypass(MLIRContext *context) : RewritePattern(MatchAnyOpTypeTag(), 1, context) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    SmallVector<MlirValue> standIns(op->getNumResults());
    if (!fxFindStandIns(wrap(op), standIns.data()))
      return failure();
    rewriter.replaceOp(op, llvm::map_to_vector(standIns, [](MlirValue v) { return unwrap(v); }));
    return success();
  }
};

struct Reductions : DialectReductionPatternInterface {
  explicit Reductions(Dialect *dialect) : DialectReductionPatternInterface(dialect) {}

  void populateReductionPatterns(RewritePatternSet &patterns) const override {
    patterns.add<Bypass>(patterns.getContext());
  }
};
} // namespace

int main(int argc, char **argv) {
  MLIRContext context(registerEverything());
  context.getOrLoadDialect("fx")->addInterface<Reductions>();
  return failed(mlirReduceMain(argc, argv, context));
}
