#ifndef FXMLIR_BASE_TD
#define FXMLIR_BASE_TD

include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"

// An op that is checked by the C function `bool verifier(MlirOperation)`.
class VerifiedInC<Dialect dialect, string mnemonic, string verifier, list<Trait> traits = []>
    : Op<dialect, mnemonic, traits> {
  code verifyDefinition = [{
    ::llvm::LogicalResult $cppClass::verify() {
      return ::llvm::success(}] # verifier # [{(wrap(getOperation())));
    }
  }];
  let hasVerifier = 1;
  let extraClassDefinition = verifyDefinition;
}

// The same for an op whose attributes may refer to graphs.
class RefersToGraphs<Dialect dialect, string mnemonic, string verifier, list<Trait> traits = []>
    : VerifiedInC<dialect, mnemonic, verifier,
                  traits # [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  code definitions = verifyDefinition # [{
    ::llvm::LogicalResult $cppClass::verifySymbolUses(::mlir::SymbolTableCollection &tables) {
      return verifyReferences(getOperation(), tables);
    }
  }];
  let extraClassDefinition = definitions;
}

#endif
