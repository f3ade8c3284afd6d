/* librabbitmq's side of the workloads. Its structs are large and change between releases, so they
 * are used from C and Rust sees only the functions below. */

#include <stdlib.h>
#include <string.h>

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#else
#include <amqp.h>
#endif

enum { FRAME_HEAD = 7, CONTENT_HEAD = 12, CHANNEL = 1 };

/* The inputs are valid, so any failure is a fault of the benchmark. */
static size_t checked(int result) {
    if (result < 0) abort();
    return (size_t)result;
}

static amqp_bytes_t slice(const void *bytes, size_t len) {
    return (amqp_bytes_t){.len = len, .bytes = (void *)bytes};
}

/* The same sum as Checksum::bytes. */
static uint64_t sum_bytes(amqp_bytes_t value) {
    return value.len ? value.len + ((const uint8_t *)value.bytes)[value.len - 1] : 0;
}

static uint64_t sum_tenant(const amqp_table_t *headers) {
    for (int i = 0; i < headers->num_entries; i++) {
        const amqp_table_entry_t *entry = &headers->entries[i];
        if (entry->key.len == 6 && memcmp(entry->key.bytes, "tenant", 6) == 0)
            return sum_bytes(entry->value.value.bytes);
    }
    return 0;
}

amqp_connection_state_t shim_connection(void) {
    amqp_connection_state_t connection = amqp_new_connection();
    if (!connection) abort();
    return connection;
}

uint64_t shim_decode(amqp_connection_state_t connection, const uint8_t *input, size_t len,
                     int rich) {
    uint64_t sum = 0;
    for (size_t at = 0; at < len;) {
        amqp_frame_t frame;
        at += checked(amqp_handle_input(connection, slice(input + at, len - at), &frame));
        if (frame.frame_type == AMQP_FRAME_METHOD) {
            const amqp_basic_deliver_t *deliver = frame.payload.method.decoded;
            sum += deliver->delivery_tag + sum_bytes(deliver->routing_key);
        } else if (frame.frame_type == AMQP_FRAME_HEADER) {
            const amqp_basic_properties_t *properties = frame.payload.properties.decoded;
            sum += frame.payload.properties.body_size;
            sum += rich ? sum_bytes(properties->message_id) + sum_tenant(&properties->headers)
                        : properties->delivery_mode;
        } else if (frame.frame_type == AMQP_FRAME_BODY) {
            sum += sum_bytes(frame.payload.body_fragment);
        }
    }
    /* Once per read is faster than once per message. */
    amqp_maybe_release_buffers(connection);
    return sum;
}

/* The properties of an encoded publish, as the library's struct. They belong to a connection that
 * is never freed. */
void *shim_properties(const uint8_t *publish, size_t len) {
    amqp_connection_state_t connection = shim_connection();
    amqp_frame_t frame = {0};
    for (size_t at = 0; frame.frame_type != AMQP_FRAME_HEADER;)
        at += checked(amqp_handle_input(connection, slice(publish + at, len - at), &frame));
    return frame.payload.properties.decoded;
}

static void put(uint8_t *out, uint64_t value, int width) {
#pragma GCC unroll 8
    for (int i = 0; i < width; i++) out[i] = (uint8_t)(value >> 8 * (width - 1 - i));
}

/* The library writes a frame's envelope only on the way to a socket, so that is done here. */
static uint8_t *seal(uint8_t *frame, uint8_t type, size_t payload_len) {
    frame[0] = type;
    put(frame + 1, CHANNEL, 2);
    put(frame + 3, payload_len, 4);
    frame[FRAME_HEAD + payload_len] = AMQP_FRAME_END;
    return frame + FRAME_HEAD + payload_len + 1;
}

/* Writes a publish whose body fits one frame, and returns its length. */
size_t shim_publish(uint8_t *out, size_t room, const uint8_t *exchange, size_t exchange_len,
                    const uint8_t *key, size_t key_len, void *properties, const uint8_t *body,
                    size_t body_len) {
    enum { SLOT = 4096 }; /* The most that the method or the properties may take. */
    if (room < 3 * SLOT + body_len) abort();

    amqp_basic_publish_t method = {.exchange = slice(exchange, exchange_len),
                                   .routing_key = slice(key, key_len)};
    uint8_t *payload = out + FRAME_HEAD;
    put(payload, AMQP_BASIC_PUBLISH_METHOD, 4);
    int len = amqp_encode_method(AMQP_BASIC_PUBLISH_METHOD, &method, slice(payload + 4, SLOT));
    uint8_t *next = seal(out, AMQP_FRAME_METHOD, 4 + checked(len));

    payload = next + FRAME_HEAD;
    put(payload, AMQP_BASIC_CLASS, 2);
    put(payload + 2, 0, 2);
    put(payload + 4, body_len, 8);
    len = amqp_encode_properties(AMQP_BASIC_CLASS, properties, slice(payload + CONTENT_HEAD, SLOT));
    next = seal(next, AMQP_FRAME_HEADER, CONTENT_HEAD + checked(len));

    memcpy(next + FRAME_HEAD, body, body_len);
    return (size_t)(seal(next, AMQP_FRAME_BODY, body_len) - out);
}
