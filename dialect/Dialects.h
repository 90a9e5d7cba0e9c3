// The generated classes of the fx dialect, and the syntax that both dialects share.
#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/CAPI/IR.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/IR/TensorEncoding.h>
#include <mlir/Interfaces/FunctionInterfaces.h>

#include "dialect/shim.h"
#include "dialect/verify.h"

#include "dialect/Fx-dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/Fx-attrdef.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/Fx-typedef.h.inc"
#define GET_OP_CLASSES
#include "dialect/Fx-op.h.inc"

namespace fxmlir {
using Operands = llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand>;

// `(%x, [1, 2], alpha = 0.5)`
mlir::ParseResult parseArguments(mlir::OpAsmParser &parser, Operands &operands,
                                 mlir::ArrayAttr &args, mlir::ArrayAttr &keywords);
void printArguments(mlir::OpAsmPrinter &printer, mlir::Operation *, mlir::OperandRange operands,
                    mlir::ArrayAttr args, mlir::ArrayAttr keywords);

// `{fx.id = 3, fx.views = [0]}`
mlir::ParseResult parseCallFacts(mlir::OpAsmParser &parser, mlir::NamedAttrList &others,
                                 mlir::Attribute &id);
void printCallFacts(mlir::OpAsmPrinter &printer, mlir::Operation *, mlir::DictionaryAttr all,
                    mlir::Attribute);

// `%x, %y`, or arguments.
mlir::ParseResult parseOutputs(mlir::OpAsmParser &parser, Operands &operands, mlir::ArrayAttr &args,
                               mlir::ArrayAttr &keywords);
void printOutputs(mlir::OpAsmPrinter &printer, mlir::Operation *op, mlir::OperandRange operands,
                  mlir::ArrayAttr args, mlir::ArrayAttr keywords);

// `(%inner = %outer : type) -> types { ... }`
mlir::ParseResult parseIsolatedRegion(mlir::OpAsmParser &parser, Operands &operands,
                                      llvm::SmallVectorImpl<mlir::Type> &operandTypes,
                                      llvm::SmallVectorImpl<mlir::Type> &resultTypes,
                                      mlir::Region &body);
void printIsolatedRegion(mlir::OpAsmPrinter &printer, mlir::Operation *,
                         mlir::OperandRange operands, mlir::TypeRange, mlir::TypeRange resultTypes,
                         mlir::Region &body);

// `"s0 + 1"`, and several of those with commas.
mlir::ParseResult parseSize(mlir::AsmParser &parser, mlir::StringAttr &expression);
void printSize(mlir::AsmPrinter &printer, mlir::StringAttr expression);
mlir::ParseResult parseSizes(mlir::AsmParser &parser,
                             llvm::SmallVectorImpl<mlir::StringAttr> &expressions);
void printSizes(mlir::AsmPrinter &printer, llvm::ArrayRef<mlir::StringAttr> expressions);

mlir::LogicalResult verifyReferences(mlir::Operation *op, mlir::SymbolTableCollection &tables);
} // namespace fxmlir
