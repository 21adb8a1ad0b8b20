"""The clients. Their common base says what each method does, and they differ only in how they wait."""

from __future__ import annotations

import base64
import os
import struct
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from operator import itemgetter
from typing import TYPE_CHECKING, Any, overload

from . import _address, _request
from ._answer import Answer, assemble
from ._errors import Cancelled
from ._request import ChatOptions, EmbedOptions, Messages, RerankOptions, TokenizeOptions
from ._steps import Steps, each, gather, iterate, iterate_async, run, run_async
from ._varlink import Call, Json, Service

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_MAX_INPUTS = 2048
# poll() takes milliseconds, as an int of 32 bits.
_MAX_TIMEOUT = 2_000_000


def _text_of(event: Json) -> str | None:
    return (event["text"] or None) if event["type"] == "text" else None


def _read_vector(event: Json) -> list[float]:
    data = base64.b64decode(event["vector"])
    return list(struct.unpack(f"<{len(data) // 4}f", data))


# For each task: the type of its events, and the result in one.
_READERS: dict[str, tuple[str, Callable[[Json], Any]]] = {
    "embed": ("embedding", _read_vector),
    "rerank": ("score", itemgetter("score")),
    "tokenize": ("tokens", itemgetter("ids")),
}


def _read_events(call: Call) -> Steps[Json]:
    return each(call.replies(), itemgetter("event"))


class _BaseStream:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._seen: list[Json] = []
        self._is_taken = False

    @property
    def answer(self) -> Answer:
        """All that has been read so far."""
        return assemble(self._seen)

    def close(self) -> None:
        """Cancels the request, and ends a loop over it. Any thread may call this."""
        self._call.cancel()

    def _note(self, event: Json) -> Json:
        self._seen.append(event)
        return event

    def _events(self) -> Steps[Json]:
        if self._is_taken:
            raise RuntimeError("a stream can be read only once; what it gave is in its `answer`")
        self._is_taken = True
        try:
            yield from each(_read_events(self._call), self._note)
        except Cancelled:
            if not self._call.is_cancelled:
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Stream(_BaseStream):
    """Iterate for the pieces of text. The request is sent when the loop begins, and cancelled when it is left."""

    def __iter__(self) -> Generator[str, None, None]:
        return iterate(each(self._events(), _text_of))

    def events(self) -> Generator[Json, None, None]:
        """Every event, in place of the text."""
        return iterate(self._events())


class AsyncStream(_BaseStream):
    """A Stream for `async for`."""

    def __aiter__(self) -> AsyncGenerator[str, None]:
        return iterate_async(each(self._events(), _text_of))

    def events(self) -> AsyncGenerator[Json, None]:
        return iterate_async(self._events())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


class _BaseClient:
    def __init__(
        self,
        address: str | os.PathLike[str] | None = None,
        *,
        start: bool = True,
        local_only: bool = False,
        timeout: float | None = None,
    ) -> None:
        """`address` is the path of a socket. Without `start`, no private daemon is started. `local_only` holds for
        every request. `timeout` is the longest silence, in seconds."""
        if timeout is not None and not 0 < timeout <= _MAX_TIMEOUT:
            raise ValueError(f"timeout must be above 0 and at most {_MAX_TIMEOUT} seconds, or None for no limit")
        self._service = Service(None if address is None else _address.parse(os.fspath(address)), start, timeout)
        self._forced = {"local_only": True} if local_only else {}

    def _call(self, method: str, parameters: Json, more: bool = False) -> Steps[Json]:
        if method.rpartition(".")[2] == "Submit":
            parameters = parameters | {"request": {**parameters.get("request", {}), **self._forced}}
        return Call(self._service, method, parameters, more).replies()

    def _submit(self, request: Json) -> Call:
        return Call(self._service, "Submit", {"request": request | self._forced}, more=True)

    def _chat(self, messages: Messages, options: Mapping[str, Any]) -> Steps[Answer]:
        return gather(_read_events(self._submit(_request.for_chat(messages, options))), assemble)

    def _results(self, request: Json, texts: list[str], kind: str) -> Steps[Json]:
        """An event for each text, whose `index` is its place among them all."""
        for start in range(0, len(texts), _MAX_INPUTS):

            def pick(event: Json, start: int = start) -> Json | None:
                if event.get("reason") == "cancelled":
                    raise Cancelled("the request was cancelled")
                return event | {"index": start + event["index"]} if event["type"] == kind else None

            yield from each(_read_events(self._submit(request | {"input": texts[start : start + _MAX_INPUTS]})), pick)

    def _map(self, task: str, texts: str | Iterable[str], options: Mapping[str, Any]) -> Steps[Any]:
        """A result for a string, or a list of results for many."""
        kind, read = _READERS[task]

        def finish(events: list[Json]) -> Any:
            results = [read(event) for event in sorted(events, key=itemgetter("index"))]
            return results[0] if isinstance(texts, str) else results

        request = _request.from_options(options) | {"task": task}
        return gather(self._results(request, [texts] if isinstance(texts, str) else list(texts), kind), finish)

    def _rerank(self, query: str, documents: Iterable[str], options: Mapping[str, Any]) -> Steps[list[float]]:
        return self._map(
            "rerank", [documents] if isinstance(documents, str) else documents, {**options, "query": query}
        )

    def _models(self) -> Steps[list[Json]]:
        return each(self._call("ListModels", {}), itemgetter("models"))


class Client(_BaseClient):
    """Holds no connection: threads can share it, it survives a fork, and it needs no closing."""

    def prompt(self, text: str, /, **options: Unpack[ChatOptions]) -> str:
        """The text of the answer."""
        return self.chat(text, **options).text

    def chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Answer:
        """The whole answer to a conversation. A string is one message from the user."""
        return run(self._chat(messages, options))

    def stream(self, messages: Messages, **options: Unpack[ChatOptions]) -> Stream:
        """The same answer, as it is written."""
        return Stream(self._submit(_request.for_chat(messages, options)))

    @overload
    def embed(self, texts: str, /, **options: Unpack[EmbedOptions]) -> list[float]: ...  # type: ignore[overload-overlap]
    @overload
    def embed(self, texts: Iterable[str], /, **options: Unpack[EmbedOptions]) -> list[list[float]]: ...
    def embed(self, texts: str | Iterable[str], /, **options: Unpack[EmbedOptions]) -> Any:
        """A vector of unit length for a text, or one for each of many."""
        return run(self._map("embed", texts, options))

    def rerank(self, query: str, documents: Iterable[str], /, **options: Unpack[RerankOptions]) -> list[float]:
        """A score for each document, in their order. A higher one is more relevant."""
        return run(self._rerank(query, documents, options))

    @overload
    def tokenize(self, texts: str, /, **options: Unpack[TokenizeOptions]) -> list[int]: ...  # type: ignore[overload-overlap]
    @overload
    def tokenize(self, texts: Iterable[str], /, **options: Unpack[TokenizeOptions]) -> list[list[int]]: ...
    def tokenize(self, texts: str | Iterable[str], /, **options: Unpack[TokenizeOptions]) -> Any:
        """The token ids of a text, or of each of many."""
        return run(self._map("tokenize", texts, options))

    def models(self) -> list[Json]:
        """Those that the caller may use."""
        return run(self._models())

    def call(self, method: str, /, **parameters: Any) -> Json:
        """The reply of any method of io.llmd, such as "GetStatus"."""
        return run(self._call(method, parameters))

    def replies(self, method: str, /, **parameters: Any) -> Generator[Json, None, None]:
        """The replies of a method that has many, such as "Pull"."""
        return iterate(self._call(method, parameters, more=True))


class AsyncClient(_BaseClient):
    """A Client for asyncio. Cancelling a task cancels its request."""

    async def prompt(self, text: str, /, **options: Unpack[ChatOptions]) -> str:
        return (await self.chat(text, **options)).text

    async def chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Answer:
        return await run_async(self._chat(messages, options))

    def stream(self, messages: Messages, **options: Unpack[ChatOptions]) -> AsyncStream:
        return AsyncStream(self._submit(_request.for_chat(messages, options)))

    @overload
    async def embed(self, texts: str, /, **options: Unpack[EmbedOptions]) -> list[float]: ...  # type: ignore[overload-overlap]
    @overload
    async def embed(self, texts: Iterable[str], /, **options: Unpack[EmbedOptions]) -> list[list[float]]: ...
    async def embed(self, texts: str | Iterable[str], /, **options: Unpack[EmbedOptions]) -> Any:
        return await run_async(self._map("embed", texts, options))

    async def rerank(self, query: str, documents: Iterable[str], /, **options: Unpack[RerankOptions]) -> list[float]:
        return await run_async(self._rerank(query, documents, options))

    @overload
    async def tokenize(self, texts: str, /, **options: Unpack[TokenizeOptions]) -> list[int]: ...  # type: ignore[overload-overlap]
    @overload
    async def tokenize(self, texts: Iterable[str], /, **options: Unpack[TokenizeOptions]) -> list[list[int]]: ...
    async def tokenize(self, texts: str | Iterable[str], /, **options: Unpack[TokenizeOptions]) -> Any:
        return await run_async(self._map("tokenize", texts, options))

    async def models(self) -> list[Json]:
        return await run_async(self._models())

    async def call(self, method: str, /, **parameters: Any) -> Json:
        return await run_async(self._call(method, parameters))

    def replies(self, method: str, /, **parameters: Any) -> AsyncGenerator[Json, None]:
        return iterate_async(self._call(method, parameters, more=True))
