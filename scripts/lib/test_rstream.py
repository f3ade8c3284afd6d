"""What rstream writes, harewire reads, and the other way round. Run by scripts/interop-streams."""

import asyncio
import json
import os
import subprocess
import sys
import uuid

import cramjam
import rstream
from rstream.compression import CompressionType, NoneCompressionCodec, StreamCompressionCodecs

HAREWIRE = sys.argv[1]
URI = os.environ["HAREWIRE_STREAM_URI"]
PORT = int(os.environ["HAREWIRE_STREAM_PORTS"].split()[0])
LOGIN = {"host": "127.0.0.1", "port": PORT, "username": "guest", "password": "guest"}
LINES = [f"línea {n} " + "x" * (n % 300) for n in range(1000)]
KINDS = {
    "none": CompressionType.No,
    "gzip": CompressionType.Gzip,
    "snappy": CompressionType.Snappy,
    "lz4": CompressionType.Lz4,
    "zstd": CompressionType.Zstd,
}


def register(kind, library):
    """rstream ships gzip alone, and takes the others as plug-ins."""

    class Codec(NoneCompressionCodec):
        def compress(self, messages):
            super().compress(messages)
            self.buffer = bytes(library.compress(self.buffer))
            self.compressed_data_size = len(self.buffer)

        def uncompress(self, compressed_data, uncompressed_data_size):
            return bytes(library.decompress(bytes(compressed_data)))

        def compression_type(self):
            return kind.value

    StreamCompressionCodecs.register_codec(kind, Codec())


async def harewire(command, *arguments, text=""):
    line = [HAREWIRE, command, URI, *arguments]
    options = {"input": text.encode(), "stdout": subprocess.PIPE, "check": True, "timeout": 120}
    return (await asyncio.to_thread(subprocess.run, line, **options)).stdout.decode()


async def consume(*arguments):
    output = await harewire("consume", *arguments, "--json", "--count", str(len(LINES)))
    return [json.loads(line) for line in output.splitlines()]


def message(line):
    return rstream.AMQPMessage(body=line.encode(), application_properties={"key": line})


async def from_rstream(stream, kind):
    async with rstream.Producer(**LOGIN) as producer:
        await producer.create_stream(stream)
        for start in range(0, len(LINES), 100):
            messages = [message(line) for line in LINES[start : start + 100]]
            if kind is None:
                await producer.send_batch(stream, messages)
            else:
                await producer.send_sub_entry(stream, messages, compression_type=kind)
        seen = await consume(stream)
    assert [(each["offset"], each["body"]) for each in seen] == list(enumerate(LINES))


async def to_rstream(stream, flags):
    await harewire("produce", stream, "--create", *flags, text="\n".join(LINES))
    received = asyncio.Queue()
    async with rstream.Consumer(**LOGIN) as consumer:
        await consumer.subscribe(
            stream,
            lambda each, context: received.put_nowait((context.offset, bytes(each.body).decode())),
            decoder=rstream.amqp_decoder,
            offset_specification=rstream.ConsumerOffsetSpecification(rstream.OffsetType.FIRST),
        )
        seen = [await asyncio.wait_for(received.get(), 120) for _ in LINES]
    # With a name, produce stores its progress in the stream, and each stored value takes an offset.
    offsets = [each["offset"] for each in await consume(stream)] if "--name" in flags else range(len(LINES))
    assert seen == list(zip(offsets, LINES, strict=True))


async def super_stream(name):
    async def key(each):
        return each.application_properties["key"]

    creation = rstream.SuperStreamCreationOption(n_partitions=3)
    options = {"super_stream_creation_option": creation, "routing_extractor": key}
    async with rstream.SuperStreamProducer(**LOGIN, super_stream=name, **options) as producer:
        for line in LINES:
            await producer.send(message(line))
        seen = await consume(name, "--super")
    assert sorted(each["body"] for each in seen) == sorted(LINES)
    assert len({each["stream"] for each in seen}) == 3


async def main():
    for name in ["snappy", "lz4", "zstd"]:
        register(KINDS[name], getattr(cramjam, name))
    cases = [("plain", None, []), ("deduplicated", None, ["--name", "interop"])]
    cases += [(f"sub-entries, {name}", kind, ["--compression", name]) for name, kind in KINDS.items()]
    for label, kind, flags in cases:
        await from_rstream(f"interop-{uuid.uuid4()}", kind)
        await to_rstream(f"interop-{uuid.uuid4()}", flags)
        print(f"ok: {label}, both ways", flush=True)
    version = tuple(int(part) for part in os.environ["HAREWIRE_RABBITMQ_VERSION"].split(".")[:2])
    if version >= (3, 13):
        await super_stream(f"interop-{uuid.uuid4()}")
        print("ok: a super stream from rstream")
    else:
        print("left out: creating a super stream needs RabbitMQ 3.13")


asyncio.run(main())
