#include <gtest/gtest.h>

#include <algorithm>

#include "text/grammar/constraint.h"
#include "text/random_text.h"
#include "text/reply/call_syntax.h"
#include "text/reply/parser.h"
#include "text/toy_vocabulary.h"

namespace moraine::text {
namespace {

using namespace std::string_literals;
using enum CallFormat;
using End = ReplyParser::End;

int format_count() { return static_cast<int>(reply_syntaxes().size()); }

ReplyRules rules_of(CallFormat format) {
  return {.format = {format}, .tools = {{"f", R"({"properties": {"s": {"type": "string"}, "n": {"type": "integer"},
                                                   "a": {"type": "array"}, "o": {"type": "object"}}})"}}};
}

/// Reasoning is shown in parentheses, and a call in brackets.
std::string show(const std::vector<Piece>& pieces) {
  std::string shown;
  for (const Piece& piece : pieces) {
    if (piece.kind == Piece::Kind::kReasoning) shown += "(" + piece.text + ")";
    if (piece.kind == Piece::Kind::kContent) shown += piece.text;
    if (piece.kind == Piece::Kind::kCall) shown += "[" + piece.text;
    if (piece.kind == Piece::Kind::kArguments) shown += piece.text + "]";
  }
  return shown;
}

std::string parse(const ReplyRules& rules, std::string_view text, End end = End::kTurn, size_t step = 1) {
  ReplyParser parser(rules);
  std::vector<Piece> all;
  const auto add = [&](const std::vector<Piece>& pieces) {
    for (const Piece& piece : pieces) append(all, piece.kind, piece.text);
  };
  for (size_t at = 0; at < text.size(); at += step) add(parser.push(text.substr(at, step)));
  add(parser.finish(end));
  return show(all);
}

std::string json_call(const std::string& object) { return "<tool_call>\n" + object + "\n</tool_call>"; }

std::string xml_call(const std::string& key, const std::string& value) {
  return "<tool_call>\n<function=f>\n<parameter=" + key + ">\n" + value + "\n</parameter>\n</function>\n</tool_call>";
}

ReplyFormat format_of(const std::string& source) {
  return detect_format(source, ChatTemplate(source, Tokenizer(toy_vocabulary())));
}

TEST(Reply, TellsTheFormatFromTheTemplate) {
  EXPECT_EQ(format_of("tools <tool_call><function=").calls, kXml);
  EXPECT_EQ(format_of("tools <|tool_call|>").calls, kGranite);
  EXPECT_TRUE(format_of(R"({{ tools }} <tool_call>{"name": NAME, "arguments": OBJECT})").declares_tools);
  EXPECT_FALSE(format_of("{{ messages }}").declares_tools);
}

TEST(Reply, TellsTheFormatFromWhatIsRendered) {
  const auto writing = [](const std::string& call) {
    return format_of(
               "{{ tools }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}{% set f = c.function %}" +
               call + "{% endfor %}{% endfor %}")
        .calls;
  };
  EXPECT_EQ(writing(R"({"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }} })"), kLlama);
  EXPECT_EQ(writing("[TOOL_CALLS][{{ f | tojson }}]"), kMistralNemo);
  EXPECT_EQ(writing("[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ c.id }}[ARGS]{{ f.arguments | tojson }}"), kMistral);
  EXPECT_EQ(writing(" to=functions.{{ f.name }}<|channel|>commentary json<|message|>{{ f.arguments | tojson }}"),
            kHarmony);
  EXPECT_EQ(writing(R"(<|tool_call>call:{{ f.name }}{key:<|"|>{{ f.arguments.key }}<|"|>}<tool_call|>)"), kGemma);
  EXPECT_EQ(writing("{{ f.name }}<|content_invoke_tool_json|>{{ f | tojson }}<|end_message|>"), kInkling);
  EXPECT_EQ(writing("{{ '<|tool' ~ '_call|>' }}[{{ f | tojson }}]"), kGranite);
  EXPECT_EQ(writing("{# not <function=NAME> #}<tool_call>{{ f | tojson }}</tool_call>"), kJson);
}

TEST(Reply, DoesNotTakeAnotherFormatForOneWhoseMarksItShares) {
  const auto writing = [](const std::string& call) {
    return format_of("{{ tools }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}<tool_call>" + call +
                     "</tool_call>{% endfor %}{% endfor %}");
  };
  EXPECT_TRUE(writing("{{ c.function | tojson }}").renders_calls);
  EXPECT_TRUE(
      writing(R"({"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }} })").renders_calls);
  EXPECT_FALSE(writing("{{ c.function.name }}\n{{ c.function.arguments | tojson }}").renders_calls);
  EXPECT_FALSE(writing("<function={{ c.function.name }}>{{ c.function.arguments | tojson }}</function>").renders_calls);
  EXPECT_FALSE(format_of("{{ tools }} Write <tool_call><run NAME/></tool_call>").declares_tools);
}

TEST(Reply, SeparatesReasoning) {
  EXPECT_EQ(parse({}, "<think>\na\n</think>\n\nb"), "(a)b");
  EXPECT_EQ(parse({.opening = opening_after({}, "<think>\n")}, "a</think>b <think>"), "(a)b <think>");
}

TEST(Reply, EndsBeforeAStopString) {
  EXPECT_EQ(parse({.stops = {"aab"}}, "aac aaab x"), "aac a");
  EXPECT_EQ(parse({.stops = {"aab"}}, "<think>aab</think>aa"), "(aab)aa");
}

TEST(Reply, DeliversArgumentsVerbatim) {
  EXPECT_EQ(parse(rules_of(kXml),
                  "<tool_call>\n<function=f>\n<parameter=s>\n  pwd && ls, a < b\n\n</parameter>\n"
                  "<parameter=n>\n3\n</parameter>\n</function>\n</tool_call>"),
            R"([f{"s": "  pwd && ls, a < b\n", "n": 3}])");
}

TEST(Reply, RecoversCallsOrReturnsThemAsText) {
  EXPECT_EQ(parse(rules_of(kJson), R"(So. <tool_call>{"name": "f"}</tool_call> <tool_call>{"name": "g"})"),
            "So.[f{}][g{}]");
  const std::string open = "<tool_call>\n<function=f>\n<parameter=s>\n12";
  EXPECT_EQ(parse(rules_of(kXml), open), R"([f{"s": "12"}])");
  EXPECT_EQ(parse(rules_of(kXml), open, End::kCut), open);
}

TEST(Reply, ReadsTheOtherFormats) {
  EXPECT_EQ(parse(rules_of(kGranite), R"(<|tool_call|>[{"name": "f", "arguments": {"n": 1}}])"), R"([f{"n": 1}])");
  EXPECT_EQ(
      parse(rules_of(kDeepSeek),
            "a\n\n<｜DSML｜ calls>\n<｜DSML｜ invoke name=\"f\">\n<｜DSML｜ parameter name=\"k\" string=\"true\">1"
            "</｜DSML｜ parameter>\n</｜DSML｜ invoke>\n</｜DSML｜ calls>"),
      R"(a[f{"k": "1"}])");
  EXPECT_EQ(parse(rules_of(kGlimmer),
                  " to=self<|message|>a<|eom|><|start|>assistant to=f<|message|><atem:function_calls>\n"
                  "<atem:invoke name=\"f\">\n</atem:invoke>\n</atem:function_calls>"),
            "(a)[f{}]");
}

TEST(Reply, ReadsGlmsCallsWithOrWithoutLineBreaks) {
  const ReplyRules rules = rules_of(kGlm);
  EXPECT_EQ(parse(rules,
                  "So.\n<tool_call>f\n<arg_key>s</arg_key>\n<arg_value> 1\n</arg_value>\n<arg_key>n</arg_key>\n"
                  "<arg_value>1</arg_value>\n</tool_call>\n<tool_call>g\n</tool_call>"),
            R"(So.[f{"s": " 1\n", "n": 1}][g{}])");
  EXPECT_EQ(
      parse(rules, "<tool_call>f<arg_key>a</arg_key><arg_value>[1]</arg_value></tool_call><tool_call>g</tool_call>"),
      R"([f{"a": [1]}][g{}])");
  EXPECT_EQ(
      parse(rules,
            "<tool_call>f<arg_key>s</arg_key><arg_value>a\n<arg_key>x</arg_key>\n<arg_value>b</arg_value></tool_call>"),
      R"([f{"s": "a\n<arg_key>x</arg_key>\n<arg_value>b"}])");
  for (const char* text :
       {"The tag <tool_call> opens one.\nSee?", "<tool_call>f\nor not", "<tool_call>f<arg_key>s</arg_key>x"})
    EXPECT_EQ(parse(rules, text), text);
}

TEST(Reply, ReadsHarmonysChannels) {
  const ReplyRules rules = rules_of(kHarmony);
  const std::string next = "<|end|><|start|>assistant", thought = "<|channel|>analysis<|message|>Hm." + next;
  EXPECT_EQ(parse(rules, thought + "<|channel|>final<|message|>{to=functions.f}"), "(Hm.){to=functions.f}");
  for (const std::string header : {"<|channel|>commentary to=functions.f <|constrain|>json",
                                   " to=functions.f<|channel|>commentary json", "<|channel|>analysis to=f"}) {
    EXPECT_EQ(parse(rules, thought + header + R"(<|message|>{"name": "<|end|>"})"), R"((Hm.)[f{"name": "<|end|>"}])");
    EXPECT_EQ(parse(rules, header + "<|message|>no call"), "no call");
  }
  EXPECT_EQ(parse(rules, "<|channel|>commentary<|message|>So." + next + " to=functions.f<|message|>{}"), "So.[f{}]");
  EXPECT_EQ(parse(rules, thought + "<|channel|>fi", End::kCut), "(Hm.)");
  EXPECT_EQ(parse({.format = {kHarmony}}, " to=functions.f<|message|>{}"), "{}");
}

TEST(Reply, ReadsGemmasThoughtsAndCalls) {
  const ReplyRules rules = rules_of(kGemma);
  const auto call = [](const std::string& arguments) { return "<|tool_call>call:f{" + arguments + "}<tool_call|>"; };
  EXPECT_EQ(parse(rules, "<|channel>thought\nHm.\n<channel|>So." + call("") + call("n:-1")),
            R"((Hm.)So.[f{}][f{"n":-1}])");
  EXPECT_EQ(parse(rules, call("s:<|\"|>a\\n\"}\n<|<tool_call|><|\"|>")), R"([f{"s":"a\\n\"}\n<|<tool_call|>"}])");
  EXPECT_EQ(parse(rules, call(R"(o:{$a b:[true,None,<|"|><|"|>],<|"|>c:d<|"|>:"e"})")),
            R"([f{"o":{"$a b":[true,null,""],"c:d":"e"}}])");
  for (const std::string& text : {"<|tool_call>call:f"s, call("s:<|\"|>open"), call("s")})
    EXPECT_EQ(parse(rules, text), text);
  EXPECT_EQ(opening_after({kGemma}, "<|turn>model\n<|channel>thought\n<channel|>"), Opening::kAnswer);
}

TEST(Reply, ReadsInklingsMessages) {
  const auto message = [](const std::string& text) { return "<|message_model|>" + text + "<|end_message|>"; };
  const std::string call = message(R"(f<|content_invoke_tool_json|>{"name":"f","args":{"n":1}})");
  EXPECT_EQ(
      parse(rules_of(kInkling), message("<|content_thinking|>Hm.") + message("<|content_text|>So.") + call + call),
      R"((Hm.)So.[f{"n":1}][f{"n":1}])");
  EXPECT_EQ(answer_header_after({kInkling}, "<|end_message|>"), "<|message_model|><|content_text|>");
  EXPECT_EQ(answer_header_after({kInkling}, "<|message_model|>"), "<|content_text|>");
}

TEST(Reply, ReadsMistralsCalls) {
  for (const CallFormat format : {kMistral, kMistralNemo}) {
    const ReplyRules rules = rules_of(format);
    EXPECT_EQ(parse(rules, R"(So.[TOOL_CALLS]f[ARGS]{"name": "}"}[TOOL_CALLS]g[CALL_ID]a1b2c3d4e[ARGS]{})"),
              R"(So.[f{"name": "}"}][g{}])");
    EXPECT_EQ(parse(rules, R"([TOOL_CALLS][{"name": "f", "arguments": {"n": 1}, "id": "7"}])"), R"([f{"n": 1}])");
    for (const char* text : {"[TOOL_CALLS]f", "[TOOL_CALLS]f[ARGS]", "[TOOL_CALLS]no call", "[TOOL_CALLS]f[ARGS][1]"})
      EXPECT_EQ(parse(rules, text), text);
  }
}

TEST(Reply, TakesBareJsonForACallOnlyIfItStartsTheAnswerAndNamesATool) {
  const ReplyRules rules = rules_of(kLlama);
  const std::string call = R"({"name": "f", "parameters": {"n": 1}})";
  EXPECT_EQ(parse(rules, "\n" + call), R"([f{"n": 1}])");
  EXPECT_EQ(parse(rules, "<|python_tag|>" + call + "; " + call), R"([f{"n": 1}][f{"n": 1}])");
  for (const std::string& text :
       {"Write " + call, R"({"name": "Ada"})"s, R"({"name": "f", "purpose": "x"})"s, "{a} " + call})
    EXPECT_EQ(parse(rules, text), text);
  EXPECT_EQ(parse({.format = {kLlama}}, call), call);
  const std::string unfinished = R"({"poem": ")" + std::string(400, 'x');
  EXPECT_EQ(show(ReplyParser(rules).push(unfinished)), unfinished);
}

TEST(Reply, FindsTheArgumentsWhereverTheyStand) {
  for (const char* object : {
           R"({"name": "f", "s": "x", "n": 1})",
           R"({"s": "x", "name": "f", "n": 1})",
           R"({"arguments": {"s": "x", "n": 1}, "name": "f"})",
           R"({"name": "f", "args": {"s": "x", "n": 1}})",
           R"({"name": "f", "arguments": {"s": "x"}, "n": 1, "id": "7"})",
           R"({"name": "f", "arguments": null, "s": "x", "n": 1})",
           R"({"tool": "f", "input": "{\"s\": \"x\", \"n\": 1}"})",
           R"({"type": "function", "function": {"name": "f", "arguments": {"s": "x", "n": 1}}})",
           R"({'name': 'f', 'arguments': {'s': 'x', 'n': 1,},})",
           R"({name: "f", parameters: {s: "x", n: 1}}})",
           "<function=f><parameter=s>x</parameter><parameter=n>1</parameter></function>",
           R"({"name": "functions.f", "s": "x", "n": 1})",
           "<function=functions.f><parameter=s>x</parameter><parameter=n>1</parameter></function>",
           "```json\n{\"name\": \"f\", \"s\": \"x\", \"n\": 1}\n```",
           "```\n<function=f><parameter=s>x</parameter><parameter=n>1</parameter></function>\n```",
       }) {
    for (const CallFormat format : {kJson, kXml}) {
      EXPECT_EQ(parse(rules_of(format), json_call(object)), R"([f{"s": "x", "n": 1}])") << object;
    }
  }
  EXPECT_EQ(parse(rules_of(kJson), json_call("{\"name\": \"f\"}\n{\"name\": \"g\"}")), "[f{}][g{}]");
}

TEST(Reply, KeepsBackticksThatFenceNoCall) {
  for (const char* text : {R"(Write `<tool_call>` {"name": "f"} so.)", "<tool_call>```json\n{\"a\": 1}\n``` `b`"})
    EXPECT_EQ(parse(rules_of(kJson), text), text);
  EXPECT_EQ(parse(rules_of(kJson), json_call("```\n{\"name\": \"f\"}") + "`b`"), "[f{}]`b`");
}

TEST(Reply, ReturnsAsTextACallThatWouldLoseAnArgument) {
  for (const char* object : {R"({"name": "f", "arguments": {"n": 1 "s": "x"}})", R"({"name": "f", "arguments": "x"})",
                             R"({"name": "f", "arguments": [1]})", R"({"arguments": {}})"}) {
    EXPECT_EQ(parse(rules_of(kJson), json_call(object)), json_call(object));
  }
}

TEST(Reply, KeepsStrayBackslashesAndMendsHalfCharacters) {
  const auto read = [](const std::string& string) {
    return parse(rules_of(kJson), json_call(R"({"name": "f", "s": )" + string + "}"));
  };
  EXPECT_EQ(read(R"("v\d+ C:\users\x41 \\d \u00e9\n")"), R"([f{"s": "v\\d+ C:\\users\\x41 \\d \u00e9\n"}])");
  EXPECT_EQ(read(R"("\ud83d\ude00 \ud83d \ude00")"), R"([f{"s": "\ud83d\ude00 \ufffd \ufffd"}])");
  EXPECT_EQ(read("'it\\'s \"\\x41\"\n'"), R"([f{"s": "it's \"\u0041\"\n"}])");
}

TEST(Reply, ReadsPythonsLiteralsWhereTheSchemaWantsNoString) {
  const auto read = [](const char* key, const char* value) { return parse(rules_of(kXml), xml_call(key, value)); };
  EXPECT_EQ(read("a", "['red', ('b', None)]"), R"([f{"a": ["red", ["b", null]]}])");
  EXPECT_EQ(read("o", "{'force': True}"), R"([f{"o": {"force": true}}])");
  EXPECT_EQ(read("n", "\"3\""), R"([f{"n": 3}])");
  EXPECT_EQ(read("s", "['red']"), R"([f{"s": "['red']"}])");
  EXPECT_EQ(read("a", "[red"), R"([f{"a": "[red"}])");
}

TEST(Reply, OneOddPartOfASchemaCostsNoOtherItsType) {
  for (const std::string odd :
       {R"({"type": "string", "required": false})", R"({"exclusiveMinimum": true, "minimum": "x"})",
        R"({"type": "uint"})", R"({"$ref": "#/properties/odd"})", R"({"$ref": "other.json"})", R"("string")",
        R"({"anyOf": []})"}) {
    const ReplyRules rules{
        .format = {kXml},
        .tools = {{"f", R"({"required": true, "properties": {"odd": )" + odd + R"(, "s": {"type": "string"}}})"}}};
    EXPECT_EQ(parse(rules, xml_call("s", "1.10")), R"([f{"s": "1.10"}])") << odd;
  }
}

TEST(Reply, ACallInAThoughtCountsIfNothingFollowsIt) {
  ReplyRules rules = rules_of(kXml);
  rules.opening = Opening::kReasoning;
  const std::string call = xml_call("n", "1");
  EXPECT_EQ(parse(rules, "So.\n\n" + call + "\n" + call), R"((So.)[f{"n": 1}][f{"n": 1}])");
  EXPECT_EQ(parse(rules, "A <tool_call> then. " + call + "\n</think>\n\n"), R"((A <tool_call> then.)[f{"n": 1}])");
  EXPECT_EQ(parse(rules, "So. " + call + " Or not.</think>No."), "(So. " + call + " Or not.)No.");
  EXPECT_EQ(parse(rules, "So. " + call + "\n</think>\n\nNo."), "(So. " + call + ")No.");
  EXPECT_EQ(parse(rules, call + "</think>" + xml_call("n", "2")), "(" + call + R"()[f{"n": 2}])");
  EXPECT_EQ(parse(rules, call, End::kCut), "(" + call + ")");
  EXPECT_EQ(parse(rules, "<function=g></function>"), "(<function=g></function>)");
}

TEST(Reply, EndsWithTheOnlyCallThatIsAllowed) {
  ReplyRules rules = rules_of(kGranite);
  rules.allows_parallel_calls = false;
  EXPECT_EQ(parse(rules, R"(<|tool_call|>[{"name": "f"}, {"name": "g"}] More.)"), "[f{}]");
  ReplyParser parser(rules);
  parser.push(json_call(R"({"name": "f"})"));
  EXPECT_TRUE(parser.is_over());
}

TEST(Reply, PassesALongCallOnWhileItIsWritten) {
  const std::string lines(2000, 'x');
  for (const auto& [format, text] : {
           std::pair(kXml, xml_call("s", "<a>\n" + lines)),
           {kXml, xml_call("unlisted", "[a] " + lines)},
           {kXml, xml_call("a", "[{'k': '" + lines + "'}]")},
           {kJson, json_call(R"({"name": "f", "arguments": {"s": ")" + lines + "\"}}")},
           {kJson, json_call(R"({"name": "f", "s": ")" + lines + "\"}")},
           {kLlama, R"({"name": "f", "parameters": {"s": ")" + lines + "\"}}"},
           {kMistral, R"([TOOL_CALLS]f[ARGS]{"s": ")" + lines + "\"}"},
           {kDeepSeek, "<｜DSML｜ invoke name=\"f\"><｜DSML｜ parameter name=\"s\" string=\"true\">" + lines},
       }) {
    ReplyRules rules = rules_of(format);
    const std::string whole = parse(rules, text);
    const std::string half = text.substr(0, 1000);
    EXPECT_EQ(parse(rules, half, End::kCut), half);
    rules.streams_calls = true;
    EXPECT_EQ(parse(rules, text), whole);
    const std::string early = show(ReplyParser(rules).push(half));
    EXPECT_GT(early.size(), 900U) << text;
    EXPECT_TRUE(whole.starts_with(early.substr(0, early.size() - 1))) << early;
    EXPECT_EQ(parse(rules, half, End::kCut), early);
  }
}

TEST(Reply, KeepsALongValueThatIsFullOfTags) {
  std::string value;
  for (int i = 0; i < 20'000; ++i) value += "<parameter=x></function> ";
  EXPECT_EQ(parse(rules_of(kXml), "<function=f><parameter=s>" + value + "</parameter></function>"),
            "[f{\"s\": \"" + value + "\"}]");
}

TEST(Reply, IsTheSameForEverySplit) {
  static const std::string kLong(130, 'x');
  const std::string_view kParts[] = {"<think>",
                                     "</think>",
                                     "<tool_call>",
                                     "</tool_call>",
                                     "<function=f>",
                                     "</function>",
                                     "<parameter=s>",
                                     "</parameter>",
                                     R"({"name": "f")",
                                     "}",
                                     "\n",
                                     "<",
                                     "ab",
                                     "中",
                                     "<|message|>",
                                     "<|eom|>",
                                     "<|channel|>commentary to=functions.f<|message|>{",
                                     "<|end|>",
                                     "f<|content_invoke_tool_json|>{",
                                     "<|tool_call>call:f{s:",
                                     "<|\"|>",
                                     "<tool_call>{'name': 'f', 's': '",
                                     "[TOOL_CALLS]f[ARGS]{",
                                     "<tool_call>f<arg_key>s</arg_key><arg_value>",
                                     "</arg_value>",
                                     "\\",
                                     kLong};
  std::mt19937 random(1);
  for (int round = 0; round < 100 * format_count(); ++round) {
    ReplyRules rules = rules_of(reply_syntaxes()[round % format_count()].format);
    rules.stops = {"b中"};
    rules.streams_calls = round / format_count() % 2 == 0;
    const std::string text = random_text(random, kParts, 12);
    const std::string expected = parse(rules, text);
    for (size_t step = 2; step <= text.size(); step += 1 + step / 16)
      ASSERT_EQ(parse(rules, text, End::kTurn, step), expected);
  }
}

TEST(Constraint, ForcesACallThatTheParserReadsInEveryFormat) {
  const Tokenizer tokenizer(toy_vocabulary());
  const auto index = std::make_shared<TokenIndex>(tokenizer, std::span<const Token>());
  std::mt19937 random(2);
  for (int round = 0; round < 10 * format_count(); ++round) {
    ReplyRules rules{.format = {reply_syntaxes()[round % format_count()].format},
                     .opening = round < 5 * format_count() ? Opening::kAnswer : Opening::kUndecided,
                     .requires_call = true,
                     .allows_parallel_calls = false};
    rules.tools = {{"f", R"({"properties": {"s": {"type": "string", "maxLength": 5}}, "required": ["s"]})"}};
    Constraint constraint(index, rules);
    std::string text;
    if (const auto& messages = syntax_of(rules.format.calls).messages;
        messages && rules.opening == Opening::kUndecided) {
      text = std::string(messages->thought_header) + ReplyParser(rules).end_of_reasoning();
      for (const Token token : tokenizer.encode(text, Special::kAll)) constraint.accept(token);
    }
    for (Token token = 0; !tokenizer.ends_generation(token);) {
      std::vector<float> logits(tokenizer.size());
      for (float& logit : logits) logit = static_cast<float>(random());
      constraint.mask(logits);
      token = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
      constraint.accept(token);
      if (!tokenizer.ends_generation(token)) text += tokenizer.piece(token);
    }
    const std::string shown = parse(rules, text, End::kCut);
    EXPECT_TRUE(shown.starts_with("[f{") && shown.ends_with("}]")) << text;
  }
}

}  // namespace
}  // namespace moraine::text
