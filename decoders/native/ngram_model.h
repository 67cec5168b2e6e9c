// An n-gram model as the search sees it, and KenLM behind that interface.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

namespace ds2 {

using WordId = uint32_t;
constexpr WordId kUnknownWord = 0;
constexpr int kMaxHistory = 5;
constexpr double kLn10 = 2.302585092994046;

inline uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ (value + 0x9e3779b97f4a7c15)) * 0xff51afd7ed558ccd;
  return hash ^ (hash >> 32);
}

// The words that can still affect the next one, newest first. The layout is that of KenLM's state.
struct Context {
  WordId words[kMaxHistory] = {};
  float backoffs[kMaxHistory] = {};
  unsigned char length = 0;

  uint64_t hash() const {
    uint64_t result = 1;
    for (int i = 0; i < std::min<int>(length, kMaxHistory); ++i) result = mix(result, words[i]);
    return result;
  }
};

class NgramModel {
 public:
  virtual ~NgramModel() = default;
  virtual WordId index(const std::string& word) const = 0;
  virtual Context sentence_start() const = 0;

  // In natural logs, and finite whatever the file holds.
  double score(const Context& context, WordId word, Context& next) const {
    const float log10 = log10_probability(context, word, next);
    return kLn10 * (log10 > -99 ? std::min(log10, 0.0f) : -99);
  }

  double unigram(WordId word) const {
    Context next;
    return score(Context(), word, next);
  }

 private:
  virtual float log10_probability(const Context& context, WordId word, Context& next) const = 0;
};

// The `kenlm` package installs no headers. These two declarations repeat the order of the virtual functions and
// fields in lm::base::Vocabulary and lm::base::Model, so that a search can query a model that the package loaded
// without holding the GIL. kenlm_file.py checks them against the package before any search relies on them.
struct KenlmVocabularyAbi {
  virtual ~KenlmVocabularyAbi() = default;
  virtual void index_of_string_piece() const = 0;
  virtual void index_of_string() const = 0;
  virtual WordId index(const char* word) const = 0;
};

struct KenlmModelAbi {
  virtual ~KenlmModelAbi() = default;
  virtual float score(const void* context, WordId word, void* next) const = 0;

  size_t context_bytes;
  const void* sentence_start;
  const void* empty_context;
  const KenlmVocabularyAbi* vocabulary;
};

class KenlmModel : public NgramModel {
 public:
  explicit KenlmModel(const KenlmModelAbi* model) : model_(model) {}
  WordId index(const std::string& word) const override { return model_->vocabulary->index(word.c_str()); }
  Context sentence_start() const override { return *static_cast<const Context*>(model_->sentence_start); }

 private:
  float log10_probability(const Context& context, WordId word, Context& next) const override {
    return model_->score(&context, word, &next);
  }

  const KenlmModelAbi* model_;
};

}  // namespace ds2
