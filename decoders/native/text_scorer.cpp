#include "text_scorer.h"

namespace ds2 {

constexpr size_t kCachedQueries = 1 << 11;

TextScorer::TextScorer(const TextRules& rules) : rules_(rules), lexicon_(rules.lexicon.get()) {
  if (!lexicon_) return;
  cache_.resize(kCachedQueries);
  word_bonus_ = std::max(rules.beta, 0.0);
  unknown_lift_ = lexicon_->unknown_lift();
  unknown_unigram_ = lexicon_->model().unigram(kUnknownWord) + unknown_lift_;
  sentence_end_ = lexicon_->model().index("</s>");
  space_ = lexicon_->word(lexicon_->trie().child(Trie::kRoot, U' '));
}

Cursor TextScorer::start() const {
  Cursor cursor;
  cursor.hot_node = rules_.hotwords.next(Trie::kRoot, U' ');
  if (lexicon_) cursor.context = lexicon_->model().sentence_start();
  cursor.context_hash = cursor.context.hash();
  return cursor;
}

void TextScorer::advance(Cursor& cursor, char32_t letter) {
  if (letter == U' ' && cursor.letters == 0) return;
  if (!rules_.hotwords.empty()) {
    cursor.hot_node = rules_.hotwords.next(cursor.hot_node, letter);
    cursor.settled += rules_.hotwords[cursor.hot_node].reward;
  }
  if (lexicon_) {
    if (rules_.by_character) advance_by_character(cursor, letter);
    else if (letter == U' ') end_word(cursor);
    else extend_word(cursor, letter);
  }
  cursor.letters = letter == U' ' ? 0 : cursor.letters + 1;
}

double TextScorer::final_score(Cursor cursor) {
  advance(cursor, U' ');
  return cursor.settled + (lexicon_ ? rules_.alpha * ask(cursor, sentence_end_).score : 0);
}

const TextScorer::Query& TextScorer::ask(const Cursor& cursor, WordId word) {
  const uint64_t key = mix(cursor.context_hash, word);
  Query& query = cache_[key % kCachedQueries];
  if (query.key != key) {
    query.score = lexicon_->model().score(cursor.context, word, query.next);
    if (word == kUnknownWord) query.score = std::min(query.score + unknown_lift_, 0.0);
    query.next_hash = query.next.hash();
    query.key = key;
  }
  return query;
}

double TextScorer::append(Cursor& cursor, WordId word) {
  const Query& query = ask(cursor, word);
  cursor.context = query.next;
  cursor.context_hash = query.next_hash;
  return query.score;
}

void TextScorer::extend_word(Cursor& cursor, char32_t letter) const {
  cursor.lexicon_node = lexicon_->trie().child(cursor.lexicon_node, letter);
  cursor.new_word_node = rules_.new_words.child(cursor.new_word_node, letter);
  // This letter, those before it, and the space that will end the word.
  double unknown = (cursor.after_unknown ? 0 : unknown_unigram_) + (cursor.letters + 2) * rules_.unknown_letter_score;
  if (cursor.new_word_node != Trie::kNone) unknown = std::max(unknown, unknown_unigram_);
  cursor.lookahead = rules_.alpha * std::max(lexicon_->lookahead(cursor.lexicon_node), unknown) + rules_.beta;
}

void TextScorer::end_word(Cursor& cursor) {
  const WordId word = lexicon_->word(cursor.lexicon_node);
  const bool unknown = word == kUnknownWord && !rules_.new_words.is_key(cursor.new_word_node);
  double score = append(cursor, word);
  // A run of unknown words pays for <unk> once. Otherwise joining two of them would outweigh a clear space.
  if (unknown) score = (cursor.after_unknown ? 0 : score) + (cursor.letters + 1) * rules_.unknown_letter_score;
  cursor.settled += rules_.alpha * score + rules_.beta;
  cursor.after_unknown = unknown;
  cursor.lookahead = 0;
  cursor.lexicon_node = cursor.new_word_node = Trie::kRoot;
}

// A space is settled only by the letter after it, so that one at the end of the text counts for nothing.
void TextScorer::advance_by_character(Cursor& cursor, char32_t letter) {
  if (letter == U' ') {
    if (space_ == kUnknownWord) return;
    cursor.lookahead = rules_.alpha * ask(cursor, space_).score + rules_.beta;
    cursor.lexicon_node = Trie::kNone;
    return;
  }
  if (cursor.lexicon_node == Trie::kNone) cursor.settled += rules_.alpha * append(cursor, space_) + rules_.beta;
  const WordId word = lexicon_->word(lexicon_->trie().child(Trie::kRoot, letter));
  cursor.settled += rules_.alpha * append(cursor, word) + rules_.beta;
  cursor.lookahead = 0;
  cursor.lexicon_node = Trie::kRoot;
}

}  // namespace ds2
