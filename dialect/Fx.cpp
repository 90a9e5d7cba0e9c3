// Registers the fx dialect, and forwards between it and C.
#include "dialect/Dialects.h"
#include "dialect/limits.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

using namespace mlir;
using namespace fxmlir;

// In bytecode, a call's `fx.id` comes before its target if it has one.
static LogicalResult readCall(DialectBytecodeReader &reader, auto &call) {
  if (failed(reader.readAttribute(call.args)) ||
      failed(reader.readOptionalAttribute(call.keywords)) ||
      failed(reader.readAttribute(call.fx_id)))
    return failure();
  if (!isa<StringAttr>(call.fx_id))
    return reader.readAttribute(call.target);
  call.target = cast<StringAttr>(std::exchange(call.fx_id, {}));
  return success();
}

static void writeCall(DialectBytecodeWriter &writer, const auto &call) {
  writer.writeAttribute(call.args);
  writer.writeOptionalAttribute(call.keywords);
  if (call.fx_id)
    writer.writeAttribute(call.fx_id);
  writer.writeAttribute(call.target);
}

#include "dialect/Fx-dialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/Fx-attrdef.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/Fx-typedef.cpp.inc"
#define GET_OP_CLASSES
#include "dialect/Fx-op.cpp.inc"

void FxDialect::initialize() {
  addAttributes<SizesAttr, VersionAttr>();
  addTypes<ObjectType, SizeType>();
  addOperations<
#define GET_OP_LIST
#include "dialect/Fx-op.cpp.inc"
      >();
}

LogicalResult FxDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  return success(
      fxVerifyAttribute(wrap(op), attribute.getName().data(), wrap(attribute.getValue())));
}

LogicalResult SizesAttr::verifyEncoding(ArrayRef<int64_t> shape, Type,
                                        function_ref<InFlightDiagnostic()> emitError) const {
  if (size_t(llvm::count(shape, ShapedType::kDynamic)) != getExpressions().size())
    return emitError() << "#fx.sizes needs one expression for each '?'";
  return success();
}

LogicalResult VersionAttr::verify(function_ref<InFlightDiagnostic()> emitError, unsigned number) {
  if (number > fxFormatVersion)
    return emitError() << "this IR has format version " << number
                       << ", but this fxmlir reads up to "
                       << "version " << fxFormatVersion << "; upgrade fxmlir";
  return success();
}

LogicalResult fxmlir::verifyReferences(Operation *op, SymbolTableCollection &tables) {
  auto lookUp = [](MlirOperation user, MlirAttribute name, void *tables) {
    return wrap(static_cast<SymbolTableCollection *>(tables)->lookupNearestSymbolFrom(
        unwrap(user), cast<SymbolRefAttr>(unwrap(name))));
  };
  return success(fxVerifyReferences(wrap(op), lookUp, &tables));
}

MlirAttribute fxMakeSizes(MlirContext context, size_t count, const MlirAttribute *expressions) {
  auto texts = llvm::map_to_vector(ArrayRef(expressions, count), [](MlirAttribute expression) {
    return cast<StringAttr>(unwrap(expression));
  });
  return wrap(SizesAttr::get(unwrap(context), texts));
}

MlirAttribute fxSizesElement(MlirAttribute encoding, size_t index) {
  auto sizes = dyn_cast_if_present<SizesAttr>(unwrap(encoding));
  bool exists = sizes && index < sizes.getExpressions().size();
  return wrap(exists ? Attribute(sizes.getExpressions()[index]) : Attribute());
}

MlirAttribute fxSizeTypeExpression(MlirType type) {
  auto size = dyn_cast<SizeType>(unwrap(type));
  return wrap(size ? Attribute(size.getExpression()) : Attribute());
}

MlirAttribute fxMakeVersion(MlirContext context) {
  return wrap(VersionAttr::get(unwrap(context), fxFormatVersion));
}

MlirOperation fxCopyWithOperands(MlirOperation op, const MlirValue *operands) {
  Operation *source = unwrap(op);
  SmallVector<Value> values;
  return wrap(Operation::create(source->getLoc(), source->getName(), source->getResultTypes(),
                                unwrapList(source->getNumOperands(), operands, values),
                                source->getRawDictionaryAttrs(), source->getPropertiesStorage(),
                                /*successors=*/{}, /*numRegions=*/0));
}

void fxEmitRemark(MlirLocation location, const char *message) {
  emitRemark(unwrap(location), message);
}

void fxEmitWarning(MlirLocation location, const char *message) {
  emitWarning(unwrap(location), message);
}

size_t fxEditDistance(const char *a, const char *b) {
  return StringRef(a).edit_distance_insensitive(b);
}
