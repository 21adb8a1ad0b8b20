"""The prefix cache, and the promise that no shortcut changes an answer."""

import itertools
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tiny_rigid
from harness import Answer, Identity, is_sanitized, letters, needs_root, read_until, system, user, wait_for

# Batches of other sizes add in another order, and attention sums in half precision.
TOLERANCE = 0.2
SALTS = (f"cold {number}" for number in itertools.count())
# The kinds of rigid model differ only inside libllama.
KINDS = ["attention", *(["hybrid"] if is_sanitized() else tiny_rigid.KINDS)]


@pytest.fixture(scope="module", params=KINDS)
def any_model(request, tiny_gguf, scratch):
    if request.param == "attention":
        return tiny_gguf
    return tiny_rigid.write(request.param, tiny_gguf, scratch / f"{request.param}.gguf")


def asking(messages, max_tokens=8, **more):
    return {"messages": messages, "max_tokens": max_tokens, "temperature": 0, "logprobs": 8, "ignore_eos": True} | more


def assert_same(answer, reference, tolerance=TOLERANCE):
    """Two greedy replies may part only where two tokens were as likely as each other."""
    assert len(answer.ids) == len(reference.ids)
    for ours, theirs in zip(answer.logprobs, reference.logprobs, strict=True):
        expected = {item["id"]: item["logprob"] for item in theirs["top"]}
        for item in ours["top"][:3]:
            assert item["logprob"] == pytest.approx(expected.get(item["id"], min(expected.values())), abs=tolerance)
        if ours["id"] != theirs["id"]:
            return


def assert_as_if_cold(daemon, request, answer, tolerance=TOLERANCE):
    cold = daemon.ask(**request | {"cache_salt": next(SALTS)})
    assert cold.usage["cached_tokens"] == 0
    assert_same(answer, cold, tolerance)


def test_the_comparison_notices_a_wrong_prefix(start_tiny, any_model):
    daemon = start_tiny(model=any_model)
    first, second = (daemon.ask(**asking([system(letters(seed, 200)), user("Go on.")])) for seed in (1, 2))
    with pytest.raises(AssertionError):
        assert_same(first, second)


def test_a_conversation_is_read_only_once(start_tiny, any_model):
    daemon, messages, read = start_tiny(model=any_model), [system(letters(0, 200))], 0
    for turn in range(3):
        messages = [*messages, user(letters(turn, 60))]
        answer = daemon.ask(**asking(messages))
        assert read - 16 <= answer.usage["cached_tokens"] < answer.usage["prompt_tokens"]
        # This also pushes the conversation out of the live pool.
        assert_as_if_cold(daemon, asking(messages), answer)
        messages, read = [*messages, {"role": "assistant", "content": "Rewritten."}], answer.usage["prompt_tokens"]


def test_a_system_prompt_serves_many_questions(start_tiny, any_model):
    daemon = start_tiny(model=any_model)
    requests = [asking([system(letters(0, 300)), user(letters(seed, 40))]) for seed in (1, 2, 1)]
    answers = [daemon.ask(**request) for request in requests]
    assert [answer.usage["cached_tokens"] > 290 for answer in answers] == [False, True, True]
    assert answers[2].usage["cached_tokens"] > answers[1].usage["cached_tokens"] + 30
    for request, answer in zip(requests, answers, strict=True):
        assert_as_if_cold(daemon, request, answer)


def test_requests_at_the_same_time_compute_their_common_prefix_once(start_tiny, any_model, tiny_gguf):
    # Over this many tokens the rounding of flash attention alone would exceed the tolerance.
    daemon = start_tiny("batch = 64\nflash_attention = no", model=any_model)
    requests = [asking([user(letters(0, 1500) + letters(seed, 20))]) for seed in range(1, 7)]
    answers = [Answer(call) for call in [daemon.submit(**request) for request in requests]]
    computed = sum(answer.usage["prompt_tokens"] - answer.usage["cached_tokens"] for answer in answers)
    # A rigid model reads it once more if the first request is through before the second has arrived.
    assert computed < (1 if any_model == tiny_gguf else 2) * 1500 + 6 * 80
    for request, answer in list(zip(requests, answers, strict=True))[::3]:
        assert_as_if_cold(daemon, request, answer, tolerance=0.02)


def test_a_salt_divides_the_cache(start_tiny):
    daemon = start_tiny()

    def is_cached(salt):
        return daemon.ask(letters(0, 200), max_tokens=1, cache_salt=salt).usage["cached_tokens"] > 0

    assert [is_cached(salt) for salt in ("a", "b", None, "a", None)] == [False, False, False, True, True]


def test_the_host_tier_keeps_to_its_size(start_tiny):
    def count_hits(settings):
        daemon = start_tiny(settings)
        rounds = [daemon.ask(letters(seed, 400), max_tokens=1) for _ in range(2) for seed in range(6)]
        return sum(answer.usage["cached_tokens"] > 390 for answer in rounds)

    assert (count_hits("cache = 64M"), count_hits("cache = 0")) == (6, 0)


def test_a_preempted_reply_goes_on_where_it_was(start_tiny, any_model):
    daemon = start_tiny("sequences = 1", model=any_model)
    request = asking([user(letters(0, 100))], 700, logprobs=20, **{"class": "background"})

    def outlasts_the_others():
        call = daemon.submit(**request)
        read_until(call, "started")
        for seed in range(1, 6):
            daemon.ask(**asking([user(letters(seed, 50))], **{"class": "interactive"}))
        still_running = daemon.engine()["requests"] == 1
        assert_as_if_cold(daemon, request, Answer(call))
        return still_running

    # It is paused for not being read, but on a busy machine it can be through before the engine hears of that.
    wait_for(outlasts_the_others)


# One rigid model stands for all with no cache, and with room for everything.
@pytest.mark.parametrize(
    "any_model, cache",
    [*((kind, "300K") for kind in KINDS), *itertools.product(["attention", "hybrid"], ["0", "64M"])],
    indirect=["any_model"],
)
def test_churn_in_a_small_pool_changes_no_answer(start_tiny, any_model, cache):
    """Requests of all classes, with common prefixes, outgrow the pool together, and some callers hang up."""
    # Over so many scattered tokens the rounding of flash attention alone would often exceed the tolerance.
    settings = f"context = 512\npool = 512\nsequences = 4\nbatch = 48\ncache = {cache}\nflash_attention = no"
    daemon = start_tiny(settings, model=any_model)
    chance = random.Random(5)
    requests = [
        asking(
            [system(letters(chance.randrange(3), 90)), user(letters(seed, chance.randrange(1, 160)))],
            chance.choice([1, 20, 200]),
            **{"class": chance.choice(["interactive", "normal", "background"])},
        )
        for seed in range(30)
    ]

    def run(index):
        call = daemon.submit(**requests[index])
        if index % 5:
            return Answer(call)
        read_until(call, "text")
        call.close()

    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(run, range(len(requests))))
    wait_for(lambda: daemon.engine()["requests"] == 0)
    for request, answer in zip(requests, answers, strict=True):
        if answer:
            assert_as_if_cold(daemon, request, answer, tolerance=0.02)


def test_a_restored_prompt_leaves_room_for_the_step_under_way(start_tiny):
    """A stream and a new prompt fill the batch, and then a cached prompt comes back into a pool that is nearly full."""
    daemon = start_tiny("context = 1024\npool = 1024\nbatch = 256\nspeculate = no")

    def run(index):
        chance = random.Random(index)
        for _ in range(60):
            if index == 0:
                prompt, max_tokens = letters(chance.random(), chance.randrange(20, 200)), 60
            elif index < 3:
                prompt, max_tokens = letters(chance.random(), chance.randrange(255, 300)), 1
            else:
                seed = chance.randrange(12)
                prompt, max_tokens = letters(seed, 100 + 30 * seed), 1
            assert daemon.ask(prompt=prompt, max_tokens=max_tokens, ignore_eos=True).done["reason"] == "length"

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, range(6)))


def test_speculation_changes_no_answer(start_tiny, tiny_gguf):
    daemon = start_tiny("[model plain]\nspeculate = no")
    daemon.add_model(tiny_gguf, "plain")
    # With two tokens to choose from, and one much likelier, guesses are often right and often wrong.
    for seed in range(4):
        request = asking([user("a")], 200, temperature=3, seed=seed, logit_bias={"97": 100, "98": 94})
        guessed, plain = (daemon.ask(**request, model=model) for model in ("m", "plain"))
        assert len(set(plain.ids)) == 2 and guessed.ids == plain.ids
        assert_same(guessed, plain)
        assert guessed.usage["steps"] < 0.8 * plain.usage["steps"]


@pytest.mark.skipif(is_sanitized(), reason="only their unit tests sanitize the kernels")
@pytest.mark.parametrize("settings", ["", "blas = yes", "blas = no\nflash_attention = no"])
def test_own_kernels_agree_with_ggmls(start_tiny, smollm, settings):
    daemon = start_tiny(f"{settings}\n[model plain]\nown_kernels = no", model=smollm)
    daemon.add_model(smollm, "plain")
    request = asking([user("Name the planets in order, and say which of them have rings.")], 6)
    own, plain = (daemon.ask(**request, model=model) for model in ("m", "plain"))
    assert_same(own, plain, 0.4)
    # They round differently, which shows that they are in use.
    flags = set(Path("/proc/cpuinfo").read_text().split())
    assert own.logprobs != plain.logprobs or not flags >= {"avx2", "fma", "f16c"} or "amx_int8" in flags


def test_a_copy_is_guessed_on_past_a_small_change(start_tiny):
    """The format dictates the reply, and asking for log-probabilities keeps its tokens from being forced."""
    daemon, words = start_tiny(), [letters(seed, 20) for seed in range(8)]

    def count_steps(reply):
        form = {"type": "choice", "choices": [reply]}
        return daemon.ask("".join(words), format=form, logprobs=0, temperature=0).usage["steps"]

    assert count_steps("-".join(words)) <= count_steps("".join(words)) + 3 * 7 < 60


@needs_root
def test_an_admin_can_declare_a_shared_domain(start_tiny):
    daemon = start_tiny("[rule team]\nuser = 61201, 61202\ncache_domain = team")
    cached = []
    for uid in (61201, 61202, 61203):
        daemon.call("AddGrant", grant={"kind": "user", "name": str(uid), "model": "m"})
        cached.append(daemon.ask(letters(0, 200), max_tokens=1, identity=Identity(uid)).usage["cached_tokens"] > 0)
    assert cached == [False, True, False]


def disk_files(daemon):
    return [path for path in (daemon.home / "cache").rglob("*") if path.is_file()]


def test_the_disk_tier_outlasts_a_restart_and_an_unloading(start_tiny, any_model):
    daemon = start_tiny("disk_cache = 64M", model=any_model)
    request = asking([user(letters(0, 300))])
    cold = daemon.ask(**request)
    for interrupt in (lambda: daemon.stop() or daemon.start(), lambda: daemon.call("UnloadModel", model="m")):
        interrupt()
        answer = daemon.ask(**request)
        assert answer.usage["cached_tokens"] > 290
        assert_same(answer, cold)
    assert daemon.ask(**request, cache_salt="other").usage["cached_tokens"] == 0

    daemon.call("RemoveModel", model="m")
    wait_for(lambda: daemon.engine() is None)
    assert disk_files(daemon) == []


def test_the_disk_tier_takes_what_memory_cannot_hold_and_keeps_to_its_size(start_tiny):
    daemon = start_tiny("cache = 600K\ndisk_cache = 3M")

    def is_cached(seed):
        return daemon.ask(letters(seed, 400), max_tokens=1).usage["cached_tokens"] > 390

    assert not any(map(is_cached, range(40)))
    assert 2 << 20 < sum(path.stat().st_size for path in disk_files(daemon)) < 3.1 * (1 << 20)
    # The oldest go, in the exact order of their use.
    found = [is_cached(seed) for seed in reversed(range(40))]
    assert 15 < sum(found) < 35 and found == sorted(found, reverse=True)


@pytest.mark.parametrize("damage", ["cut", "flipped", "other weights", "other pool"])
def test_a_file_that_cannot_be_trusted_is_dropped(start_tiny, tiny_gguf, scratch, damage):
    model = shutil.copy(tiny_gguf, scratch / "changing.gguf")
    daemon = start_tiny("disk_cache = 64M", model=model)
    request = asking([user(letters(0, 300))])
    cold = daemon.ask(**request)
    daemon.stop()

    (path,) = disk_files(daemon)
    data = path.read_bytes()
    if damage == "other weights":
        model.touch()
    elif damage == "other pool":
        (daemon.home / "llmd.conf").write_text("[models]\nthreads = 1\ndisk_cache = 64M\npool = 4096")
    else:
        path.write_bytes(data[:-99] + (b"" if damage == "cut" else bytes([data[-99] ^ 1]) + data[-98:]))
    answer = daemon.start().ask(**request)
    assert answer.usage["cached_tokens"] == 0 and not path.exists()
    assert_same(answer, cold)
