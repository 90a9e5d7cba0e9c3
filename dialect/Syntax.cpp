// Parses and prints the custom syntax of both dialects.
#include "dialect/Dialects.h"
#include "dialect/limits.h"

#include <mlir/Interfaces/FunctionImplementation.h>

#include <charconv>
#include <cmath>

using namespace mlir;

namespace fxmlir {
namespace {
class ArgumentParser {
public:
  ArgumentParser(OpAsmParser &parser, Operands &operands)
      : parser(parser), builder(parser.getBuilder()), operands(operands) {}

  // Returns null after an error. `keyword` is null where an argument cannot have one.
  Attribute parseArgument(std::string *keyword = nullptr) {
    OpAsmParser::UnresolvedOperand operand;
    if (OptionalParseResult found = parser.parseOptionalOperand(operand); found.has_value()) {
      operands.push_back(operand);
      return failed(*found) ? Attribute() : builder.getIndexAttr(int64_t(operands.size()) - 1);
    }
    if (succeeded(parser.parseOptionalLSquare()))
      return parseItems(&OpAsmParser::parseOptionalRSquare);
    std::string text;
    bool isString = succeeded(parser.parseOptionalString(&text));
    if (!isString && failed(parser.parseOptionalKeywordOrString(&text)))
      return parseNumber();
    if (keyword && succeeded(parser.parseOptionalEqual())) {
      *keyword = text;
      return parseArgument();
    }
    return isString ? builder.getStringAttr(text) : parseAfterWord(text);
  }

private:
  Attribute fail(const Twine &message) {
    parser.emitError(parser.getCurrentLocation(), message);
    return {};
  }

  Attribute parseItems(ParseResult (AsmParser::*parseEnd)()) {
    if (depth == fxMaxNesting)
      return fail("arguments are nested more than " + Twine(fxMaxNesting) + " deep");
    depth++;
    SmallVector<Attribute> items;
    while (failed((parser.*parseEnd)())) {
      if (!items.empty() && parser.parseComma())
        return {};
      if (!items.emplace_back(parseArgument()))
        return {};
    }
    depth--;
    return builder.getArrayAttr(items);
  }

  Attribute parseAfterWord(StringRef word) {
    if (succeeded(parser.parseOptionalLParen())) {
      Attribute items = parseItems(&OpAsmParser::parseOptionalRParen);
      return items ? builder.getDictionaryAttr(builder.getNamedAttr(word, items)) : items;
    }
    if (word == "none")
      return builder.getUnitAttr();
    if (word == "true" || word == "false")
      return builder.getBoolAttr(word == "true");
    if (word == "inf" || word == "nan")
      return builder.getF64FloatAttr(word == "inf" ? INFINITY : NAN);
    return fail("'" + word + "' is not an argument; text needs quotes");
  }

  Attribute parseNumber() {
    bool negative = succeeded(parser.parseOptionalMinus());
    APInt integer;
    if (OptionalParseResult found = parser.parseOptionalInteger(integer); found.has_value()) {
      if (failed(*found))
        return {};
      if (negative)
        integer.negate();
      std::optional<int64_t> value = integer.trySExtValue();
      return value ? builder.getI64IntegerAttr(*value) : fail("an integer must fit in 64 bits");
    }
    double real = INFINITY;
    if (failed(parser.parseOptionalKeyword("inf")) && parser.parseFloat(real))
      return {};
    return builder.getF64FloatAttr(negative ? -real : real);
  }

  OpAsmParser &parser;
  Builder &builder;
  Operands &operands;
  int depth = 0;
};

// The shortest digits that read back as `real`, with the point that MLIR's lexer needs.
void printReal(OpAsmPrinter &printer, double real) {
  std::array<char, 32> buffer{};
  auto *end = std::to_chars(buffer.begin(), buffer.end(), std::isnan(real) ? NAN : real).ptr;
  auto [digits, exponent] = StringRef(buffer.begin(), end - buffer.begin()).split('e');
  printer << digits << (digits.contains('.') || !std::isfinite(real) ? "" : ".0");
  if (!exponent.empty())
    printer << 'e' << exponent;
}

void printArgument(OpAsmPrinter &printer, OperandRange operands, Attribute argument) {
  auto printItems = [&](Attribute items, StringRef brackets) {
    printer << brackets.front();
    llvm::interleaveComma(cast<ArrayAttr>(items), printer,
                          [&](Attribute item) { printArgument(printer, operands, item); });
    printer << brackets.back();
  };
  auto integer = dyn_cast<IntegerAttr>(argument);
  if (integer && integer.getType().isIndex()) {
    printer << operands[integer.getInt()];
  } else if (auto real = dyn_cast<FloatAttr>(argument)) {
    printReal(printer, real.getValueAsDouble());
  } else if (isa<ArrayAttr>(argument)) {
    printItems(argument, "[]");
  } else if (auto tagged = dyn_cast<DictionaryAttr>(argument)) {
    printer << tagged.begin()->getName().getValue();
    printItems(tagged.begin()->getValue(), "()");
  } else if (isa<UnitAttr>(argument)) {
    printer << "none";
  } else {
    printer.printAttributeWithoutType(argument);
  }
}
} // namespace

ParseResult parseArguments(OpAsmParser &parser, Operands &operands, ArrayAttr &args,
                           ArrayAttr &keywords) {
  ArgumentParser argumentParser(parser, operands);
  SmallVector<Attribute> values, names;
  auto parseOne = [&]() -> ParseResult {
    SMLoc start = parser.getCurrentLocation();
    std::string keyword;
    if (!values.emplace_back(argumentParser.parseArgument(&keyword)))
      return failure();
    if (!keyword.empty())
      names.push_back(parser.getBuilder().getStringAttr(keyword));
    else if (!names.empty())
      return parser.emitError(start, "a positional argument follows one with a keyword");
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseOne))
    return failure();
  args = parser.getBuilder().getArrayAttr(values);
  if (!names.empty())
    keywords = parser.getBuilder().getArrayAttr(names);
  return success();
}

void printArguments(OpAsmPrinter &printer, Operation *, OperandRange operands, ArrayAttr args,
                    ArrayAttr keywords) {
  size_t positional = args.size() - (keywords ? keywords.size() : 0);
  printer << '(';
  llvm::interleaveComma(llvm::seq(args.size()), printer, [&](size_t i) {
    if (i >= positional) {
      printer.printKeywordOrString(cast<StringAttr>(keywords[i - positional]));
      printer << " = ";
    }
    printArgument(printer, operands, args[i]);
  });
  printer << ')';
}

ParseResult parseCallFacts(OpAsmParser &parser, NamedAttrList &others, Attribute &id) {
  ParseResult result = parser.parseOptionalAttrDict(others);
  id = others.erase("fx.id");
  return result;
}

void printCallFacts(OpAsmPrinter &printer, Operation *, DictionaryAttr all, Attribute) {
  printer.printOptionalAttrDict(all.getValue(), {"target", "args", "keywords"});
}

ParseResult parseOutputs(OpAsmParser &parser, Operands &operands, ArrayAttr &args,
                         ArrayAttr &keywords) {
  // The parser cannot peek at a token, but its location is where the token starts.
  if (*parser.getCurrentLocation().getPointer() == '(')
    return parseArguments(parser, operands, args, keywords);
  return parser.parseOperandList(operands);
}

void printOutputs(OpAsmPrinter &printer, Operation *op, OperandRange operands, ArrayAttr args,
                  ArrayAttr keywords) {
  if (args)
    printArguments(printer, op, operands, args, keywords);
  else if (!operands.empty())
    printer << ' ' << operands;
}

ParseResult parseIsolatedRegion(OpAsmParser &parser, Operands &operands,
                                SmallVectorImpl<Type> &operandTypes,
                                SmallVectorImpl<Type> &resultTypes, Region &body) {
  SmallVector<OpAsmParser::Argument> arguments;
  auto parseOne = [&] {
    OpAsmParser::Argument &argument = arguments.emplace_back();
    bool failed = parser.parseArgument(argument) || parser.parseEqual() ||
                  parser.parseOperand(operands.emplace_back()) ||
                  parser.parseColonType(argument.type);
    operandTypes.push_back(argument.type);
    return failure(failed);
  };
  return failure(parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseOne) ||
                 parser.parseOptionalArrowTypeList(resultTypes) ||
                 parser.parseRegion(body, arguments, /*enableNameShadowing=*/true));
}

void printIsolatedRegion(OpAsmPrinter &printer, Operation *, OperandRange operands, TypeRange,
                         TypeRange resultTypes, Region &body) {
  printer << '(';
  llvm::interleaveComma(body.getArguments(), printer, [&](BlockArgument argument) {
    printer << argument << " = " << operands[argument.getArgNumber()] << " : "
            << argument.getType();
  });
  printer << ')';
  printer.printOptionalArrowTypeList(resultTypes);
  printer << ' ';
  printer.printRegion(body, /*printEntryBlockArgs=*/false);
}

ParseResult parseSize(AsmParser &parser, StringAttr &expression) {
  SMLoc start = parser.getCurrentLocation();
  std::string text;
  if (parser.parseString(&text))
    return failure();
  MlirAttribute normal = fxNormalizeSize(wrap(parser.getContext()), text.data(), text.size());
  if (!normal.ptr)
    return parser.emitError(start, "'")
           << StringRef(text).take_front(80) << "' is not a size expression, or is too complex";
  expression = cast<StringAttr>(unwrap(normal));
  return success();
}

void printSize(AsmPrinter &printer, StringAttr expression) { printer.printString(expression); }

ParseResult parseSizes(AsmParser &parser, SmallVectorImpl<StringAttr> &expressions) {
  return parser.parseCommaSeparatedList(
      [&] { return parseSize(parser, expressions.emplace_back()); });
}

void printSizes(AsmPrinter &printer, ArrayRef<StringAttr> expressions) {
  llvm::interleaveComma(expressions, printer, [&](StringAttr size) { printSize(printer, size); });
}

ParseResult GraphOp::parse(OpAsmParser &parser, OperationState &result) {
  auto makeType = [](Builder &builder, ArrayRef<Type> inputs, ArrayRef<Type> results, auto,
                     std::string &) { return builder.getFunctionType(inputs, results); };
  return function_interface_impl::parseFunctionOp(
      parser, result, /*allowVariadic=*/false, getFunctionTypeAttrName(result.name), makeType,
      getArgAttrsAttrName(result.name), getResAttrsAttrName(result.name));
}

void GraphOp::print(OpAsmPrinter &printer) {
  function_interface_impl::printFunctionOp(printer, *this, /*isVariadic=*/false,
                                           getFunctionTypeAttrName(), getArgAttrsAttrName(),
                                           getResAttrsAttrName());
}
} // namespace fxmlir
