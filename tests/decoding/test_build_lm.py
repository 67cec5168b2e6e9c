import gzip
import json
import lzma
import math
import random
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from deepspeech2.base.errors import InputError
from deepspeech2.decoders import kneser_ney
from deepspeech2.decoders.lm_blend import blended
from deepspeech2.text.normalizer import TextNormalizer
from deepspeech2.tools import build_lm as build_lm_module
from deepspeech2.tools.build_lm import build_lm, write_arpa
from tests.decoding.making import ENGLISH, SENTENCES, kenlm_model, language_model
from tests.support import cli

WORDS = [f"w{number}" for number in range(150)]


def random_sentences(seed):
    chance, weights = random.Random(seed), [rank**-1.3 for rank in range(1, 151)]
    return [" ".join(chance.choices(WORDS, weights, k=chance.randint(1, 9))) for _ in range(300)]


def by_the_definition(sentences, order, discounts):
    """Modified Kneser-Ney, written straight from its formulas."""
    padded = [("<s>", *sentence.split(), "</s>") for sentence in sentences]
    seen = Counter(s[at : at + n] for s in padded for n in range(1, order + 1) for at in range(len(s) - n + 1))
    counts = Counter(gram[1:] for gram in seen if len(gram) > 1)
    counts.update({gram: count for gram, count in seen.items() if len(gram) == order or gram[0] == "<s>"})
    del counts["<s>",]

    def probability(gram):
        if not gram:
            return 1 / sum(len(known) == 1 for known in seen)
        discount, lower = [0, *discounts[len(gram) - 1]], probability(gram[1:])
        siblings = [count for other, count in counts.items() if other[:-1] == gram[:-1]]
        freed = sum(discount[min(count, 3)] for count in siblings)
        return (counts[gram] - discount[min(counts[gram], 3)] + freed * lower) / sum(siblings) if siblings else lower

    return probability


@pytest.mark.parametrize("order", [2, 3, 4, 5, 6])
def test_probabilities_follow_the_definition(order, tmp_path):
    sentences = random_sentences(order)
    (text := tmp_path / "text").write_text("\n".join(sentences))
    summary = build_lm(text, tmp_path / "model.arpa", order)
    model, probability = (
        kenlm_model(str(tmp_path / "model.arpa")),
        by_the_definition(sentences, order, summary.discounts),
    )
    assert model.order == order
    for sentence in [*sentences[:3], *random_sentences(99)[:3], "w0 unheard w1"]:
        words = ("<s>", *sentence.split(), "</s>")
        expected = [math.log10(probability(words[max(0, end - order) : end])) for end in range(2, len(words) + 1)]
        assert [log10 for log10, _, _ in model.full_scores(sentence)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("prune", [(), (0, 0, 1), (0, 2), (1, 1, 3)])
def test_each_context_sums_to_one(prune, tmp_path):
    model = kenlm_model(str(language_model(tmp_path, random_sentences(0), order=4, prune=prune)))
    words = ["<unk>", "</s>", *(word for word in WORDS if word in model)]
    for context in ("", "w0", "w0 w1", "w0 w0 w0", "w40 w2", "unheard"):
        last_scores = [list(model.full_scores(f"{context} {word}", eos=False))[-1][0] for word in words]
        assert sum(10**score for score in last_scores) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("order", [2, 3, 5])
def test_a_blend_is_the_mean_of_its_two_models_and_sums_to_one(order, tmp_path):
    # The first sentence gives the part every word, so that a model of it alone has the same vocabulary.
    part = [" ".join(WORDS), *random_sentences(1)[:40]]
    whole = part + [sentence.replace("w0", "w9") for sentence in random_sentences(2)]
    for name, sentences, favoured in ("part", part, 0), ("whole", whole, 0), ("blend", whole, len(part)):
        write_arpa(sentences, tmp_path / f"{name}.arpa", order, "word", True, favoured)
    models = [kenlm_model(str(tmp_path / f"{name}.arpa")) for name in ("part", "whole", "blend")]
    for sentence in whole[1::20]:
        of_part, of_whole, of_blend = (10 ** np.array([s[0] for s in model.full_scores(sentence)]) for model in models)
        assert of_blend == pytest.approx((of_part + of_whole) / 2, rel=1e-4)

    write_arpa(whole[1:], tmp_path / "few.arpa", order, "word", True, favoured=3)
    model = kenlm_model(str(tmp_path / "few.arpa"))
    words = ["<unk>", "</s>", *(word for word in WORDS if word in model)]
    for context in ("", "w0", "w9 w1", "w0 w0 w0", "w40 w2", "unheard"):
        last_scores = [list(model.full_scores(f"{context} {word}", eos=False))[-1][0] for word in words]
        assert sum(10**score for score in last_scores) == pytest.approx(1, abs=1e-4)


def test_pruning_keeps_what_is_seen_more_often(tmp_path):
    (text := tmp_path / "text").write_text("a b c\na b d\n")
    assert build_lm(text, tmp_path / "all.arpa").counts == (7, 6, 5)
    assert build_lm(text, tmp_path / "some.arpa", prune=[0, 1]).counts == (7, 2, 1)


def test_the_books_give_the_counts_and_discounts_of_lmplz(speech_data):
    sentences = (line.split() for line in lzma.open(speech_data / "text/books.txt.xz", "rt"))  # noqa: SIM115
    tokens, words = build_lm_module._number_tokens(sentences, 3)
    estimates = kneser_ney.estimate(kneser_ney.count_ngrams(tokens, len(words), 3), [0, 0, 0])
    assert [len(level.kept) for level in estimates] == [81_868, 1_382_326, 3_676_077]
    assert [discount for level in estimates for discount in level.discounts] == pytest.approx(
        [0.613551, 0.955379, 1.40323, 0.759484, 1.06862, 1.32679, 0.854326, 1.13102, 1.29313], abs=1e-5
    )


def test_every_kind_of_source_gives_the_same_model(small_lm, tmp_path):
    shouted = "".join(f"<s> {sentence.upper()}. </s>\r\n\r\n" for sentence in SENTENCES)
    manifest = "".join(json.dumps({"audio_filepath": "a.wav", "text": text}) + "\n" for text in SENTENCES)
    for content in (
        shouted.encode("utf-16"),
        gzip.compress(shouted.encode("utf-8-sig")),
        lzma.compress(manifest.encode()),
    ):
        (source := tmp_path / "source").write_bytes(content)
        build_lm([source], tmp_path / "model.arpa.gz")
        assert gzip.decompress((tmp_path / "model.arpa.gz").read_bytes()) == small_lm.read_bytes()


def test_the_unit_follows_the_script_and_the_case_follows_the_normaliser(tmp_path):
    assert "\t北 京\t" in language_model(tmp_path, ["我在北京。", "北 京"]).read_text(encoding="utf-8")
    assert "\tTHE CAT\t" in language_model(tmp_path, SENTENCES, normalizer=TextNormalizer("upper")).read_text()


def test_little_text_falls_back_and_says_so(tmp_path):
    (text := tmp_path / "text").write_text("\n".join(SENTENCES))
    result = cli("build-lm", text, "--order", 3, "--output", tmp_path / "new/model.arpa")
    assert "fixed discounts" in result.stderr
    assert "3-grams, discounts 0.5 1 1.5" in result.stdout


def test_sentences_shorter_than_the_order_lower_it(tmp_path):
    assert kenlm_model(str(language_model(tmp_path, ["yes", "no"], order=6))).order == 3


@pytest.mark.parametrize("is_blended", [False, True])
@pytest.mark.parametrize("order", [2, 6])
def test_the_memory_estimate_holds_when_nothing_repeats(order, is_blended):
    tokens = np.random.default_rng(0).integers(3, 5000, 200_000, dtype=np.int32)
    tracemalloc.start()
    whole = kneser_ney.estimate(kneser_ney.count_ngrams(tokens, 5000, order), [0] * order)
    if is_blended:
        blended(whole, tokens[:20_000])
    peak = tracemalloc.get_traced_memory()[1] + tokens.nbytes
    tracemalloc.stop()
    assert 0.6 < peak / kneser_ney.peak_bytes(len(tokens), order, is_blended) <= 1


def test_refusals_leave_the_output_alone(tmp_path, monkeypatch):
    (text := tmp_path / "text").write_text("\n".join(SENTENCES))
    (blank := tmp_path / "blank").write_text("\n...\n")
    (output := tmp_path / "model.arpa").write_text("old")
    for source, options, complaint in [
        (blank, {}, "holds no text"),
        (output, {}, "also an input"),
        (tmp_path / "none", {}, "cannot be read"),
        (text, {"order": 7}, "from 2 to 6"),
        (text, {"prune": [2, 1]}, "never fall"),
    ]:
        with pytest.raises(InputError, match=complaint):
            build_lm(source, output, overwrite=True, **options)
    monkeypatch.setattr(build_lm_module, "free_memory_bytes", lambda: 1000)
    with pytest.raises(InputError, match="Lower --order"):
        build_lm(text, output, overwrite=True)
    assert output.read_text() == "old"


def test_digits_are_spelled_out_or_named(tmp_path, notices):
    (text := tmp_path / "text.txt").write_text("go on\nOpen Lesson 12\ncafé 12\n", encoding="utf-8")
    build_lm(text, lm := tmp_path / "lm.arpa")
    assert all(part in notices[-1] for part in ("2 sentences", "text.txt:2", "--numbers en"))

    build_lm(text, lm, numbers="en", symbols=ENGLISH)
    assert "\tlesson twelve" in lm.read_text(encoding="utf-8")
    assert "spelled out 2 numbers" in notices[-2]
    assert all(part in notices[-1] for part in ("cannot write", "1 sentence", "E WITH ACUTE", "text.txt:3"))
