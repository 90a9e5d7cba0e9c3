// Makes GCC agree with a libMLIR that clang built on the ids of traits. An id comes from the type's
// printed name: clang prints `Trait<Empty>`, and GCC `Trait<mlir::TypeID::get<...>()::Empty>`. The
// build includes this before any other header, where it is needed.
#pragma once

#include <mlir/Support/TypeID.h>

#include <string>
#include <string_view>

namespace mlir::detail {
template <typename T> constexpr bool isTraitTag() {
  return std::string_view(llvm::getTypeName<T>()).ends_with("()::Empty");
}

template <template <typename> class Trait, typename Tag>
class TypeIDResolver<Trait<Tag>, std::enable_if_t<isTraitTag<Tag>()>>
    : public FallbackTypeIDResolver {
public:
  static TypeID resolveTypeID() {
    constexpr std::string_view name = llvm::getTypeName<Trait<Tag>>();
    // MLIR keeps a reference to the name.
    static const std::string clangName =
        std::string(name.substr(0, name.find("<mlir::TypeID::get"))) + "<Empty>";
    static TypeID id = registerImplicitTypeID(clangName);
    return id;
  }
};
} // namespace mlir::detail
