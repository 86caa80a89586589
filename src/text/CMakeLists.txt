moraine_sanitize_unoptimised()
moraine_layer(text
  SOURCES
    bpe.cpp byte_alphabet.cpp chat_template.cpp detokenizer.cpp infill_tokens.cpp pattern.cpp
    pre_tokenizer.cpp sentence_piece.cpp special_tokens.cpp text_file.cpp token_list.cpp tokenizer.cpp utf8.cpp vocabulary.cpp
    jinja/access.cpp jinja/budget.cpp jinja/call.cpp jinja/cursor.cpp jinja/evaluator.cpp jinja/expression_parser.cpp
    jinja/filters.cpp jinja/format.cpp jinja/functions.cpp jinja/interpreter.cpp jinja/lexer.cpp jinja/methods.cpp
    jinja/operators.cpp jinja/parser.cpp jinja/print.cpp jinja/sequence_filters.cpp jinja/string_methods.cpp
    jinja/strings.cpp jinja/template.cpp jinja/tests.cpp jinja/text_filters.cpp jinja/to_json.cpp jinja/value.cpp
  USES moraine_base moraine_gguf nlohmann_json::nlohmann_json
  PRIVATE Boost::headers PkgConfig::PCRE2 PkgConfig::sentencepiece PkgConfig::UTF8PROC)
moraine_compile_as_one(moraine_text
  APART jinja/cursor.cpp jinja/lexer.cpp jinja/parser.cpp jinja/string_methods.cpp jinja/strings.cpp)

# The parsers of replies, and constrained decoding. The engine needs neither.
add_library(moraine_reply STATIC
  grammar/automaton.cpp grammar/characters.cpp grammar/constraint.cpp grammar/exclusion.cpp grammar/grammar.cpp
  grammar/json_rules.cpp grammar/keywords.cpp grammar/nfa.cpp grammar/number_rules.cpp grammar/references.cpp
  grammar/regex.cpp grammar/reply_grammar.cpp grammar/schema.cpp grammar/token_index.cpp
  reply/answer_reader.cpp reply/call_syntax.cpp reply/conversation.cpp reply/finder.cpp reply/format.cpp
  reply/json_call_reader.cpp reply/json_repairer.cpp reply/json_text.cpp reply/line_limits.cpp reply/output.cpp
  reply/marked_strings.cpp reply/parameter_types.cpp reply/parser.cpp reply/raw_value.cpp reply/stop_strings.cpp reply/tagged_call_reader.cpp
  reply/thought_reader.cpp)
target_link_libraries(moraine_reply PUBLIC moraine_text PRIVATE Boost::headers)
moraine_compile_as_one(moraine_reply APART grammar/regex.cpp reply/json_text.cpp reply/output.cpp)
