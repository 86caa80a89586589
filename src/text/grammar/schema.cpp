#include "text/grammar/schema.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/grammar/exclusion.h"
#include "text/grammar/keywords.h"
#include "text/reply/json_text.h"

namespace moraine::text {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMaxNesting = 64;
constexpr size_t kMaxMembers = 1024;  ///< Of one object.
constexpr size_t kLeastSteps = 200'000;

// Any other word is either enforced or, by the standard, an annotation.
constexpr auto kUnenforced =
    std::to_array<std::string_view>({"$dynamicRef", "$recursiveRef", "contains", "dependencies", "dependentRequired",
                                     "dependentSchemas", "if", "maxProperties", "minProperties", "multipleOf", "not",
                                     "propertyNames", "unevaluatedItems", "unevaluatedProperties", "uniqueItems"});

/// Generators write these although they forbid nothing.
bool is_vacuous(std::string_view keyword, const Json& value) {
  if (keyword == "uniqueItems") return value == false;
  if (keyword == "minProperties") return value == 0;
  return keyword == "propertyNames" && value == Json{{"type", "string"}};
}

void check_keywords(const Json& schema) {
  for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>()) {
    if (std::ranges::count(kUnenforced, keyword) > 0 && !is_vacuous(keyword, value)) refuse_keyword(keyword);
  }
}

/// Comes before parsing, which takes quadratic time in the members of an object.
void check_size(std::string_view text) {
  JsonScanner scanner;
  std::vector<size_t> members;
  for (const char byte : text) {
    if (!scanner.push(byte)) continue;
    members.resize(scanner.open().size());
    if (members.size() > kMaxNesting) fail("The schema is nested deeper than the limit of {} levels.", kMaxNesting);
    if (byte == ':' && !members.empty() && ++members.back() > kMaxMembers) {
      fail("An object in the schema has more than the limit of {} members.", kMaxMembers);
    }
  }
}

std::shared_ptr<const Json> parse_schema(std::string_view text, Unenforced unenforced) {
  auto root = std::make_shared<Json>(true);
  enforce(unenforced, [&] {
    check_size(text);
    if (!is_json(text)) fail("The schema is not valid JSON.");
    *root = Json::parse(text);
  });
  return root;
}

const Json& list_of(const Json& schema, const char* keyword) {
  const Json& list = schema[keyword];
  if (!list.is_array() || list.empty()) fail("In the schema, \"{}\" must be an array of schemas.", keyword);
  return list;
}

/// Roughly the work of merging the keywords of one object.
size_t weight_of(const Json& json, int levels = 2) {
  size_t weight = 1 + (json.is_string() ? json.get_ref<const std::string&>().size() / 64 : 0);
  if (levels == 0 || !json.is_structured()) return weight;
  for (const Json& part : json) weight += weight_of(part, levels - 1);
  return weight;
}

void add_new(Subschemas& to, const Subschemas& more) {
  for (const Json* schema : more) {
    if (std::ranges::count(to, schema) == 0) to.push_back(schema);
  }
}

}  // namespace

Schema::Schema(std::string_view text, Unenforced unenforced)
    : root_(parse_schema(text, unenforced)),
      references_(*root_),
      unenforced_(unenforced),
      steps_left_(kLeastSteps + 4 * text.size()),
      reserve_(4 * steps_left_) {}

std::vector<Shape> Schema::shapes(const Subschemas& subschemas) {
  if (unenforced_ == Unenforced::kRefuse) return exact_shapes(subschemas);
  const auto attempt = [&](Unenforced unenforced, auto find) -> std::optional<std::vector<Shape>> {
    const size_t top_up = std::min(reserve_, kLeastSteps - std::min(kLeastSteps, steps_left_));
    steps_left_ += top_up;
    reserve_ -= top_up;
    std::optional<std::vector<Shape>> found;
    unenforced_ = unenforced;
    enforce(Unenforced::kIgnore, [&] { found = (this->*find)(subschemas); });
    unenforced_ = Unenforced::kIgnore;
    return found;
  };
  if (auto exact = attempt(Unenforced::kRefuse, &Schema::exact_shapes)) return std::move(*exact);
  return attempt(Unenforced::kIgnore, &Schema::wide_shapes).value_or(std::vector<Shape>(1));
}

std::vector<Shape> Schema::wide_shapes(const Subschemas& subschemas) {
  std::vector<Shape> shapes;
  for (const Alternative& alternative : expand(subschemas)) {
    if (Shape shape = merge(alternative.objects); shape.types != 0) shapes.push_back(std::move(shape));
  }
  return shapes;
}

std::vector<Shape> Schema::exact_shapes(const Subschemas& subschemas) {
  Exclusion exclusion(*this);
  for (const Alternative& alternative : expand(subschemas))
    exclusion.add(merge(alternative.objects), alternative.rivals);
  return exclusion.finish();
}

Shape Schema::merge(const Subschemas& objects) {
  for (const Json* object : objects) spend(weight_of(*object));
  Shape shape = merge_keywords(objects, nfas_, unenforced_);
  spend(objects.size() * (shape.properties.size() + shape.first_items.size()));
  return shape;
}

Schema::Alternatives Schema::expand(const Subschemas& subschemas) {
  Alternatives alternatives(1);
  for (const Json* schema : subschemas) {
    enforce(unenforced_, [&] { alternatives = combine(alternatives, expand(*schema, 0)); });
  }
  return alternatives;
}

Schema::Alternatives Schema::expand(const Json& schema, size_t depth) {
  if (depth > kMaxNesting) fail("The schema's \"$ref\" goes in a circle, or more than {} levels deep.", kMaxNesting);
  spend(schema.size());
  if (schema.is_boolean()) return Alternatives(schema.get<bool>() ? 1 : 0);
  if (!schema.is_object()) fail("A schema must be an object or a boolean, but one is of type {}.", schema.type_name());
  if (unenforced_ == Unenforced::kRefuse) check_keywords(schema);

  Alternatives result{{.objects = {&schema}}};
  const auto apply = [&](const char* keyword, auto step) {
    if (schema.contains(keyword)) enforce(unenforced_, step);
  };
  apply("$ref", [&] { result = combine(result, expand(references_.target_of(schema), depth + 1)); });
  apply("allOf", [&] {
    for (const Json& part : list_of(schema, "allOf")) result = combine(result, expand(part, depth + 1));
  });
  apply("anyOf", [&] { result = combine(result, expand_choice(list_of(schema, "anyOf"), false, depth + 1)); });
  apply("oneOf", [&] { result = combine(result, expand_choice(list_of(schema, "oneOf"), true, depth + 1)); });
  return result;
}

Schema::Alternatives Schema::expand_choice(const Json& branches, bool is_exclusive, size_t depth) {
  Alternatives result;
  for (const Json& branch : branches) {
    for (Alternative& alternative : expand(branch, depth)) {
      for (size_t i = 0; is_exclusive && i < branches.size(); ++i) {
        if (&branches[i] != &branch) alternative.rivals.push_back(&branches[i]);
      }
      spend(1 + alternative.rivals.size() / 16);
      result.push_back(std::move(alternative));
    }
  }
  return result;
}

Schema::Alternatives Schema::combine(const Alternatives& left, const Alternatives& right) {
  Alternatives result;
  for (const Alternative& first : left) {
    for (const Alternative& second : right) {
      spend(1 + first.objects.size() + second.objects.size() + (first.rivals.size() + second.rivals.size()) / 16);
      Alternative& both = result.emplace_back(first);
      add_new(both.objects, second.objects);
      both.rivals.insert(both.rivals.end(), second.rivals.begin(), second.rivals.end());
    }
  }
  return result;
}

void Schema::spend(size_t steps) {
  const bool is_within = steps <= steps_left_;
  steps_left_ -= std::min(steps, steps_left_);
  if (!is_within) fail("The schema has too many combinations of alternatives. Simplify it.");
}

}  // namespace moraine::text
