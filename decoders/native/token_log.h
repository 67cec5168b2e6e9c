// The symbols that hypotheses have written, with their times. Hypotheses share what they have in common.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace ds2 {

struct Token {
  static constexpr int32_t kNone = -1;

  int32_t previous = kNone;  // In the log.
  int32_t symbol = kNone;
  int32_t start = 0, end = 0;
  float log_prob = 0;  // Of its frames, and of the blanks after them.
};

class TokenLog {
 public:
  int32_t add(const Token& token) {
    if (token.symbol == Token::kNone) return Token::kNone;
    tokens_.push_back(token);
    return static_cast<int32_t>(tokens_.size()) - 1;
  }

  std::vector<Token> path_to(const Token& last) const {
    std::vector<Token> path;
    if (last.symbol != Token::kNone) path.push_back(last);
    for (int32_t i = last.previous; i != Token::kNone; i = tokens_[i].previous) path.push_back(tokens_[i]);
    std::reverse(path.begin(), path.end());
    return path;
  }

  bool needs_sweep() const { return tokens_.size() > 2 * kept_ + (1 << 14); }

  // Drops what none of `live` leads back to, so memory follows the length of the text and not of the search.
  void sweep(const std::vector<Token*>& live) {
    std::vector<int32_t> moved_to(tokens_.size(), Token::kNone);
    for (const Token* last : live) {
      for (int32_t i = last->previous; i != Token::kNone && moved_to[i] == Token::kNone; i = tokens_[i].previous) {
        moved_to[i] = i;
      }
    }
    auto relink = [&](Token& token) {
      if (token.previous != Token::kNone) token.previous = moved_to[token.previous];
    };
    kept_ = 0;
    for (size_t i = 0; i < tokens_.size(); ++i) {
      if (moved_to[i] == Token::kNone) continue;
      relink(tokens_[kept_] = tokens_[i]);
      moved_to[i] = static_cast<int32_t>(kept_++);
    }
    tokens_.resize(kept_);
    for (Token* last : live) relink(*last);
  }

 private:
  std::vector<Token> tokens_;
  size_t kept_ = 0;
};

}  // namespace ds2
