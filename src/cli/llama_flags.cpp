#include "cli/llama_flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

namespace moraine::cli {
namespace {

/// The number that all of `text` is.
std::optional<double> number_in(Text text) {
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && rest == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

bool is_negative(Text text) { return number_in(text).value_or(0) < 0; }

class Translator {
 public:
  Translator(std::span<const std::string> words, const FlagFinder& find) : rest_(words), find_(find) {
    add_model_rules();
    add_device_rules();
    add_answer_rules();
    add_server_rules();
    add_terminal_rules();
  }

  Translation run() {
    while (!rest_.empty() && rest_.front() != "--") take_word();
    finish_model();
    finish_gpus();
    finish_kv_type();
    if (!refusals_.empty()) fail<UsageError>("{}", fmt::join(refusals_, "\n"));
    if (!needless_.empty())
      out_.notes.push_back(fmt::format("Ignored, since Moraine sees to that itself: {}", fmt::join(needless_, ", ")));
    out_.words.insert(out_.words.end(), rest_.begin(), rest_.end());
    return std::move(out_);
  }

 private:
  /// `kSwitch` may be followed by `on`, `off` or `auto`, which older versions of llama.cpp did not take.
  enum Arity { kBare, kValue, kSwitch };
  using Action = std::function<void(Text value)>;

  struct Rule {
    Arity arity;
    Action action;
  };

  void add_model_rules() {
    on("-m --model", [this](Text file) { file_ = file; });
    on("-hf -hfr --hf-repo", [this](Text repository) { repository_ = repository; });
    on("-hff --hf-file", [this](Text file) { hub_file_ = file; });
    same("-hft", "--hf-token");
    same("--ctx-size --kv-unified-per-slot", "--ctx");
    on("-ctk --cache-type-k -ctv --cache-type-v", [this](Text type) { take_kv_type(type); });
    on("-md --model-draft --spec-draft-model", [this](Text file) { draft_file_ = file; });
    on("--spec-type", [this](Text types) { take_draft_types(types); });
    on("--draft", [this](Text value) { number_in(value) ? ignore() : put("--draft", value); });
    needless(kValue,
             "--draft-n --draft-max --draft-min --draft-n-min --draft-p-min --spec-draft-n-max --spec-draft-n-min "
             "--spec-draft-p-min --spec-draft-ngl -ngld --gpu-layers-draft --n-gpu-layers-draft -devd --device-draft "
             "--spec-draft-device -ctkd -ctvd --cache-type-k-draft --cache-type-v-draft --spec-draft-type-k "
             "--spec-draft-type-v -cd --ctx-size-draft --spec-ngram-size-n --spec-ngram-mod-n-min "
             "--spec-ngram-mod-n-max --spec-ngram-mod-n-match --spec-ngram-size-m --spec-ngram-min-hits "
             "--spec-ngram-simple-size-n --spec-ngram-simple-size-m --spec-draft-threads -td --threads-draft -otd "
             "-ncmoed --spec-draft-n-ubatch");
    same("-mm", "--mmproj");
    rule(kBare, "--no-mmproj --no-mmproj-auto", [this](Text) { put("--mmproj", "off"); });
    needless(kBare, "--spec-default --mmproj-auto --mmproj-offload --no-mmproj-offload");
    refused(kValue, "-hfd -hfrd --hf-repo-draft --spec-draft-hf",
            "Leave it out: a model's own draft head is pulled with it, and a second model cannot draft.");
    refused(kValue, "-mu --model-url -dr --docker-repo", "Use -hf owner/repo:quant, or download the file and use -m.");
    refused(kBare,
            "--fim-qwen-1.5b-default --fim-qwen-3b-default --fim-qwen-7b-default --fim-qwen-30b-default "
            "--gpt-oss-20b-default --gpt-oss-120b-default --embd-gemma-default",
            "Name the model with -hf owner/repo, and the port with --port.");
    refused(kValue, "--ple --shard", "Leave it out, and keep that file beside the model or one folder up.");
    refused(kBare, "-cl --cache-list", "Run \"moraine list\".");
    refused(kBare, "--offline", "Leave it out, as a model that is here needs no network, or set HF_HUB_OFFLINE=1.");
    refused(kValue, "-mmu --mmproj-url", "Download the file, and use --mmproj.");
    refused(kValue, "--image-min-tokens --image-max-tokens", "Leave it out. A smaller image takes fewer tokens.");
    refused(kValue, "--audio", "Moraine reads only text and images. Leave it out.");
    refused(kValue, "--lora --lora-scaled --control-vector --control-vector-scaled",
            "Use a GGUF file that has the adapter merged in.");
    refused(kValue,
            "--rope-scaling --rope-scale --rope-freq-base --rope-freq-scale --yarn-orig-ctx --yarn-ext-factor "
            "--yarn-attn-factor --yarn-beta-slow --yarn-beta-fast --override-kv",
            "This comes from the model's file. Leave it out, or use a GGUF file that has it built in.");
  }

  void add_device_rules() {
    on("-ngl --gpu-layers --n-gpu-layers", [this](Text layers) { layers == "0" ? put("--gpus", "none") : ignore(); });
    on("-dev --device", [this](Text devices) { take_devices(devices); });
    on("-sm --split-mode", [this](Text mode) { mode == "none" ? void(is_on_one_gpu_ = true) : ignore(); });
    on("-mg --main-gpu", [this](Text number) { main_gpu_ = number; });
    on("-ts --tensor-split", [this](Text shares) { shares_ = shares; });
    on("-t --threads", [this](Text count) { put("--threads", is_negative(count) ? "0" : count); });
    needless(kSwitch, "-fa --flash-attn -fit --fit");
    needless(kValue,
             "-ot --override-tensor -ncmoe --n-cpu-moe -ncffn --n-cpu-ffn --moe-cache-mib --moe-cache-cpu-share -b "
             "--batch-size -ub --ubatch-size -tb --threads-batch --prio --prio-batch --poll --numa -lm --load-mode "
             "-lzm --lazy-mode -fitc --fit-ctx -dt --defrag-thold");
    needless(kBare,
             "-cmoe --cpu-moe --mmap --no-mmap --mlock -dio --direct-io -kvu --kv-unified -no-kvu --no-kv-unified -kvo "
             "--kv-offload -nkvo --no-kv-offload --op-offload --no-op-offload --repack -nr --no-repack --no-host "
             "--swa-full --warmup --no-warmup -bs --backend-sampling --perf --no-perf");
    refused(kBare, "--list-devices", "Run \"moraine doctor\".");
    refused(kValue, "-fitt --fit-target", "Leave it out, or cap the memory with --vram.");
    refused(kValue, "-C --cpu-mask -Cr --cpu-range --cpu-strict", "Use --threads, or the system's CPU affinity.");
    refused(kValue, "--rpc", "Moraine uses one machine. Leave it out: what memory cannot hold is read from the disk.");
  }

  void add_answer_rules() {
    on("--temp --temperature", [this](Text value) { put("--temp", is_negative(value) ? "0" : value); });
    on("--top-k", [this](Text count) { put("--top-k", is_negative(count) ? "0" : count); });
    on("-s --seed", [this](Text seed) { seed == "-1" || seed == "4294967295" ? void() : put("--seed", seed); });
    on("-n --predict --n-predict", [this](Text count) { put("--max-tokens", count == "-2" ? "-1" : count); });
    on("--reasoning-budget", [this](Text count) { count == "-1" ? void() : put("--thinking-budget", count); });
    on("-rea --reasoning", [this](Text value) {
      if (const std::optional<bool> thinks = parse_truth(value)) return put_variable("enable_thinking", *thinks);
      if (value != "auto") refuse("Write on, off or auto.");
    });
    on("--reasoning-effort",
       [this](Text level) { level == "default" ? void() : put_variable("reasoning_effort", level); });
    on("--reasoning-format", [this](Text format) {
      if (format == "deepseek" || format == "auto") return ignore();
      refuse("Leave it out. Thoughts always come apart from the answer, in reasoning_content.");
    });
    same("--chat-template-file", "--chat-template");
    on("--chat-template", [this](Text value) {
      const bool is_name_or_text =
          value.find_first_of("./\\") == std::string::npos || value.find('{') != std::string::npos;
      if (std::error_code absent; !is_name_or_text || std::filesystem::exists(value, absent))
        return put("--chat-template", value);
      refuse("Here it takes the path of a Jinja file. Leave it out to use the model's own template.");
    });
    needless(kBare, "--jinja --no-context-shift --prefill-assistant");
    needless(kValue, "--keep");
    for (const auto& [flags, off] : std::map<std::string_view, std::vector<double>>{
             {"--typical --typical-p", {1}},
             {"--top-nsigma --top-n-sigma", {-1, 0}},
             {"--xtc-probability --dry-multiplier --mirostat --dynatemp-range", {0}}}) {
      on(flags, [this, values = off](Text value) {
        if (std::ranges::count(values, number_in(value)) > 0) return ignore();
        refuse("There is no such sampler. Use --top-k, --top-p, --min-p or --presence-penalty.");
      });
    }
    // These have no effect while their samplers are off.
    needless(kValue,
             "--xtc-threshold --dry-base --dry-allowed-length --dry-penalty-last-n --dry-sequence-breaker "
             "--mirostat-lr --mirostat-ent --dynatemp-exp");
    refused(kValue, "--samplers --sampler-seq --sampling-seq",
            "Leave it out. The order is always penalties, top-k, top-p, min-p, temperature.");
    refused(kBare, "--context-shift", "Leave it out. A full context ends the answer; --ctx makes it longer.");
    refused(kBare, "--no-jinja", "Leave it out. The model's Jinja template is used, or that of --chat-template.");
    refused(kBare, "--reasoning-preserve --no-reasoning-preserve",
            "Set the template's own variable, as in --chat-template-kwargs '{\"preserve_thinking\": true}'.");
    refused(kValue, "--reasoning-budget-message", "Leave it out. The thought is closed without a message.");
    refused(kValue, "--grammar --grammar-file -j --json-schema -jf --json-schema-file",
            "Send a JSON schema in a request's response_format.");
    refused(kValue, "-l --logit-bias -r --reverse-prompt", "Send logit_bias or stop in a request.");
    refused(kBare, "-sp --special", "Leave it out. \"moraine run --json\" prints every token's id.");
  }

  void add_server_rules() {
    on("-np --parallel", [this](Text count) { count == "-1" ? void() : put("--parallel", count); });
    on("-cram --cache-ram", [this](Text size) { size == "-1" ? ignore() : put("--cache-ram", size); });
    on("--sleep-idle-seconds", [this](Text time) { time == "-1" ? void() : put("--idle-unload", time); });
    on("-a --alias", [this](Text names) { put("--alias", split_list(names).front()); });
    on("--api-key", [this](Text key) {
      if (key.find(',') != std::string::npos) out_.notes.emplace_back("--api-key is one key, with its commas.");
      put("--api-key", key);
    });
    same("--cors-origins", "--allow-origin");
    on("--pooling", [this](Text kind) {
      kind == "last" ? ignore() : refuse("An embedding is always that of the last token. Use a model that is made so.");
    });
    needless(kBare,
             "-cb --cont-batching --metrics --slots --cache-prompt --cache-idle-slots --ui --webui --embedding "
             "--embeddings --log-prefix --log-timestamps --verbose-prompt");
    needless(kValue,
             "--cache-reuse -sps --slot-prompt-similarity -ctxcp --ctx-checkpoints --swa-checkpoints -cms "
             "--checkpoint-min-step --threads-http -to --timeout");
    needless(kSwitch, "--log-colors");
    rule(kBare, "--log-verbose", [this](Text) { out_.words.emplace_back("--verbose"); });
    rule(kBare, "--log-disable", [this](Text) { out_.words.emplace_back("--quiet"); });
    refused(kValue, "-lv --verbosity --log-verbosity", "Use --verbose or --quiet.");
    refused(kValue, "--log-file", "Redirect standard error, or use --detach, which keeps a log file.");
    refused(kValue, "--slot-save-path", "Use --cache-dir, which saves and restores prompts by itself.");
    refused(kValue, "--api-key-file", "Store the key with \"moraine config set api-key -\", or set MORAINE_API_KEY.");
    refused(kValue, "--ssl-key-file --ssl-cert-file --api-prefix --path", "Put a reverse proxy in front of Moraine.");
    refused(kValue, "--models-preset", "Store each model's flags with \"moraine config set KEY VALUE --model MODEL\".");
    refused(kValue, "--models-max", "Leave it out. Models stay loaded while they fit --vram and --ram.");
    refused(kBare, "-nocb --no-cont-batching", "Use --parallel 1.");
    refused(kBare, "--no-cache-prompt", "Send \"cache_prompt\": false in a request.");
    refused(kBare, "--no-webui --no-ui --no-slots", "Leave it out. --api-key guards all that the server offers.");
    const char* const no_tools = "The server runs no tools. Leave it out, and see \"moraine connect\" for agents.";
    refused(kValue, "--tools --mcp-servers-config --mcp-servers-json", no_tools);
    refused(kBare, "-ag --agent --ui-mcp-proxy --webui-mcp-proxy", no_tools);
    refused(kBare, "--rerank --reranking", "There is no reranking. Keep llama-server for this model.");
  }

  void add_terminal_rules() {
    same("-sys --system-prompt", "--system");
    on("-sysf --system-prompt-file", [this](Text file) { put("--system", "@" + file); });
    on("-f --file", [this](Text file) { put("--prompt", "@" + file); });
    rule(kBare, "-no-cnv --no-conversation", [this](Text) { out_.words.emplace_back("--raw"); });
    needless(kSwitch, "-co --color");
    needless(kBare,
             "-cnv --conversation -i --interactive -if --interactive-first -st --single-turn -mli --multiline-input "
             "--no-display-prompt --simple-io");
  }

  /// `flags` are separated by spaces.
  void rule(Arity arity, std::string_view flags, const Action& action) {
    for (size_t start = 0, end = 0; end < flags.size(); start = end + 1) {
      end = std::min(flags.find(' ', start), flags.size());
      rules_.emplace(flags.substr(start, end - start), Rule{arity, action});
    }
  }

  void on(std::string_view flags, const Action& action) { rule(kValue, flags, action); }

  void same(std::string_view flags, const char* own) {
    on(flags, [this, own](Text value) { put(own, value); });
  }

  void needless(Arity arity, std::string_view flags) {
    rule(arity, flags, [this](Text) { ignore(); });
  }

  void refused(Arity arity, std::string_view flags, const char* remedy) {
    rule(arity, flags, [this, remedy](Text) { refuse(remedy); });
  }

  std::string next_word() {
    std::string word = rest_.front();
    rest_ = rest_.subspan(1);
    return word;
  }

  void take_word() {
    const std::string word = next_word();
    const bool is_long = word.starts_with("--");
    flag_ = is_long ? word.substr(0, word.find('=')) : word;
    const std::string joined = word.substr(flag_.size());  // Empty, or from the equals sign on.
    if (is_long) std::ranges::replace(flag_, '_', '-');

    const auto found = rules_.find(flag_);
    if (found == rules_.end()) {
      const Option* own = find_(flag_);
      out_.words.push_back(own != nullptr ? flag_ + joined : word);
      if (own != nullptr && own->takes_value && joined.empty() && !rest_.empty()) out_.words.push_back(next_word());
      return;
    }
    const auto& [arity, action] = found->second;
    if (!joined.empty()) return action(joined.substr(1));
    if (arity == kValue && rest_.empty()) fail<UsageError>("{} needs a value.", flag_);
    const bool has_switch = arity == kSwitch && !rest_.empty() && (rest_[0] == "auto" || parse_truth(rest_[0]));
    action(arity == kValue || has_switch ? next_word() : "");
  }

  void put(const char* own, Text value) {
    if (find_(own) == nullptr) return refuse("It does not apply to this command. Leave it out.");
    out_.words.insert(out_.words.end(), {own, value});
  }

  void put_variable(const char* name, const nlohmann::json& value) {
    put("--chat-template-kwargs",
        nlohmann::json{{name, value}}.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }

  void ignore() {
    if (std::ranges::count(needless_, flag_) == 0) needless_.push_back(flag_);
  }

  void refuse(std::string_view remedy) { refusals_.push_back(fmt::format("{}: {}", flag_, remedy)); }

  void take_kv_type(Text type) {
    if (type != "f16" && type != "q8_0" && type != "f32")
      return refuse(fmt::format("The KV cache cannot be {:.20}. Use q8_0, f16 or f32.", type));
    (flag_.ends_with('k') ? key_type_ : value_type_) = type;
  }

  void take_draft_types(Text types) {
    const std::set<std::string> heads = {"mtp", "draft-mtp", "draft-dflash", "draft-dspark"};
    for (Text type : split_list(types)) {
      if (type != "none" && !type.starts_with("ngram-") && !heads.contains(type))
        return refuse("Use draft-mtp or ngram-mod, or leave it out: drafting is on by default.");
      draft_modes_.insert(type == "none" ? "off" : heads.contains(type) ? "mtp" : "lookup");
    }
  }

  void take_devices(Text devices) {
    if (devices == "none") return put("--gpus", "none");
    for (Text device : split_list(devices)) {
      if (!device.starts_with("CUDA") && !device.starts_with("ROCm"))
        return refuse("Use --gpus with the numbers that \"moraine doctor\" shows.");
      gpus_.push_back(device.substr(4));
    }
  }

  void finish_model() {
    flag_ = "-hf";
    if (file_ && repository_) refuse("Name the model with -m or with -hf, not both. --models-dir says where it goes.");
    if (hub_file_ && !repository_) refuse("-hff needs it, to know the repository.");
    if (hub_file_ && repository_)
      repository_ = repository_->substr(0, repository_->find(':', repository_->rfind('/'))) + ":" + *hub_file_;
    if (const std::optional<std::string>& model = file_ ? file_ : repository_)
      out_.words.insert(out_.words.begin(), *model);

    if (draft_modes_.size() > 1) draft_modes_.erase("off");
    if (draft_file_) {
      put("--draft", *draft_file_);
    } else if (!draft_modes_.empty()) {
      put("--draft", draft_modes_.size() == 1 ? *draft_modes_.begin() : "auto");
    }
  }

  /// How the layers are divided is left to the plan, but not which GPUs are kept free.
  void finish_gpus() {
    const auto gpu_at = [this](size_t index) { return index < gpus_.size() ? gpus_[index] : std::to_string(index); };
    std::vector<std::string> used = gpus_;
    if (shares_) {
      std::ranges::replace(*shares_, '/', ',');
      const std::vector<std::string> shares = split_list(*shares_);
      std::vector<std::string> with_share;
      for (size_t index = 0; index < shares.size(); ++index) {
        if (number_in(shares[index]) != 0) with_share.push_back(gpu_at(index));
      }
      if (!with_share.empty() && with_share.size() < shares.size()) {
        used = with_share;
      } else {
        needless_.emplace_back("--tensor-split");
      }
    }
    if (is_on_one_gpu_) {
      size_t index = 0;
      read_value(main_gpu_.value_or("0"), index);
      used = {gpu_at(index)};
    } else if (main_gpu_) {
      needless_.emplace_back("--main-gpu");
    }
    const bool is_decided = std::ranges::count(out_.words, "--gpus") > 0;
    if (!used.empty() && !is_decided) put("--gpus", fmt::format("{}", fmt::join(used, ",")));
  }

  void finish_kv_type() {
    const std::string type = key_type_.empty() ? value_type_ : key_type_;
    if (type.empty()) return;
    flag_ = "-ctk and -ctv";
    if (!value_type_.empty() && value_type_ != type)
      return refuse("Keys and values have one type. Give both the same.");
    if (key_type_ != value_type_ && type != "f16")
      out_.notes.push_back(fmt::format("Keys and values have one type, so both are {}.", type));
    put("--kv", type == "q8_0" ? "q8" : type);
  }

  std::span<const std::string> rest_;
  const FlagFinder& find_;
  std::map<std::string_view, Rule> rules_;
  std::string flag_;  ///< The one that is being translated.
  Translation out_;
  std::vector<std::string> needless_;
  std::vector<std::string> refusals_;

  // What several flags decide together.
  std::optional<std::string> file_, repository_, hub_file_, draft_file_, main_gpu_, shares_;
  std::set<std::string> draft_modes_;
  std::vector<std::string> gpus_;
  bool is_on_one_gpu_ = false;
  std::string key_type_, value_type_;
};

}  // namespace

Translation translate_llama_flags(std::span<const std::string> words, const FlagFinder& find) {
  return Translator(words, find).run();
}

}  // namespace moraine::cli
