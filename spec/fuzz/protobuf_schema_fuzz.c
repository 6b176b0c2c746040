/* Protobuf schemas: text, descriptors and sets of them. Random bytes are seldom any of these, and libprotobuf
 * gives the fuzzer no coverage. So the input also serves as edits to a seed, and as choices that build a set.
 */
#include "neap/wire.h"
#include "protobuf.h"

#define WORDS                                                                                                \
    "M", "E", "A", "a", "key", "value", "AEntry", ".M", "M.AEntry", "proto3", "google.protobuf", "Value",    \
        "Struct", "Timestamp", "google/protobuf/struct.proto", ".google.protobuf.Value", "packed", "true",   \
        "1", "-1", "inf", ""

static const char *const words[] = {WORDS};
static const char *const tokens[] = {
    WORDS,         "{",          "}",      ";",          "=",        "'",
    "message M {", "oneof o {",  "group",  "repeated",   "required", "optional",
    "map<M, M>",   "[default =", "]",      "import",     "public",   "package",
    "extend M {",  "reserved",   "to max", "2147483647", "/*",       "option map_entry = true;"};

/* The parts of descriptor.proto. Each member is a field's number and its kind: a part, a word or an integer.
 */
enum { FILE_PART, MESSAGE, FIELD, ENUM, NAMED, OPTIONS, RANGE, WORD, INTEGER };
static const struct {
    unsigned required;
    unsigned char members[10][2];
} parts[] = {
    [FILE_PART] =
        {2,
         {{1, WORD}, {4, MESSAGE}, {4, MESSAGE}, {2, WORD}, {3, WORD}, {5, ENUM}, {10, INTEGER}, {12, WORD}}},
    [MESSAGE] =
        {1,
         {{1, WORD}, {2, FIELD}, {2, FIELD}, {3, MESSAGE}, {4, ENUM}, {7, OPTIONS}, {8, NAMED}, {9, RANGE}}},
    [FIELD] = {3,
               {{1, WORD},
                {3, INTEGER},
                {5, INTEGER},
                {4, INTEGER},
                {6, WORD},
                {7, WORD},
                {8, OPTIONS},
                {9, INTEGER},
                {17, INTEGER},
                {2, WORD}}},
    [ENUM] = {1, {{1, WORD}, {2, NAMED}, {3, OPTIONS}, {4, RANGE}}},
    [NAMED] = {1, {{1, WORD}, {2, INTEGER}}},
    [OPTIONS] = {0, {{1, INTEGER}, {2, INTEGER}, {5, INTEGER}, {7, INTEGER}, {10, INTEGER}}},
    [RANGE] = {2, {{1, INTEGER}, {2, INTEGER}}},
};

static size_t pick(neap_bytes *input, size_t count)
{
    size_t choice = input->size ? (unsigned char)*input->data % count : 0;
    *input = neap_bytes_after(*input, input->size > 0);
    return choice;
}

static void add_member(neap_buffer *out, unsigned number, unsigned kind, neap_bytes *input, int depth)
{
    neap_varint_append(out, number << 3 | (kind == INTEGER ? 0 : 2));
    if (kind == INTEGER) {
        neap_varint_append(out, (pick(input, 21) + 2) % 21 - 1);
        return;
    }
    neap_buffer body = {0};
    if (kind == WORD) {
        neap_buffer_printf(&body, "%s", words[pick(input, NEAP_COUNT(words))]);
    } else {
        size_t choices = 1, required = parts[kind].required;
        while (choices < NEAP_COUNT(parts->members) && parts[kind].members[choices][0])
            choices++;
        for (size_t i = 0, count = required + pick(input, depth < 5 ? 5 : 1); i < count; i++) {
            const unsigned char *member = parts[kind].members[i < required ? i : pick(input, choices)];
            add_member(&body, member[0], member[1], input, depth + 1);
        }
    }
    neap_varint_append(out, body.size);
    neap_buffer_append(out, body.data, body.size);
    neap_buffer_free(&body);
}

/* Each edit copies some of the seed, passes over a little, and puts in a token. */
static void edit_seed(neap_buffer *out, neap_bytes input)
{
    neap_bytes seed = neap_bytes_of(seeds[pick(&input, NEAP_COUNT(seeds))]);
    while (input.size && seed.size) {
        size_t copied = pick(&input, seed.size), passed = pick(&input, 12);
        neap_buffer_printf(out, "%.*s%s", (int)copied, seed.data, tokens[pick(&input, NEAP_COUNT(tokens))]);
        seed = neap_bytes_after(seed, copied + passed < seed.size ? copied + passed : seed.size);
    }
    neap_buffer_append(out, seed.data, seed.size);
}

static bool read_any_file(const neap_job_files *files, const char *path, neap_bytes *text, neap_error *error)
{
    (void)error;
    *text = strlen(path) < sizeof "a.proto" ? *(const neap_bytes *)files->owner : NEAP_NIL;
    return true;
}

/* Each message is found again by its indexes, and its codec works. */
static void check_schema(neap_schema *schema, neap_bytes record)
{
    static lua_State *L;
    L = L ? L : luaL_newstate();
    neap_error error;
    const neap_schema_type *type = schema ? neap_protobuf_format.find_type(schema, NULL, &error) : NULL;
    if (type) {
        neap_bytes indexes = type->indexes;
        require(neap_protobuf_format.take_type(schema, &indexes, &error) == type && indexes.size == 0);
        require(neap_protobuf_format.is_equivalent(schema, schema));
        const neap_schema_type *named = neap_protobuf_format.take_type(schema, &record, &error);
        type = named ? named : type;
        void *decoder = neap_protobuf_codec.push_decoder(neap_codecs_open(L), L, type, type, &error);
        check_record(L, decoder, neap_protobuf_codec.push_encoder(neap_codecs_open(L), L, type, &error),
                     decoder, record);
        lua_settop(L, 0);
        lua_gc(L, LUA_GCCOLLECT);
    }
    neap_schema_destroy(schema);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    neap_bytes input = {size ? (const char *)data : "", size};
    size_t way = pick(&input, 4);
    bool is_set = way % 2;
    neap_buffer built = {0};
    if (way == 2)
        edit_seed(&built, input);
    else if (way == 3)
        add_member(&built, 1, FILE_PART, &input, 0);
    neap_bytes text = way < 2 ? input : neap_buffer_bytes(&built);
    neap_error error = {{0}};
    neap_schema *schema =
        way == 0 ? parse_proto(text, &error)
                 : neap_schema_load(&neap_protobuf_format, &(neap_job_files){read_any_file, &text},
                                    is_set ? "a.pb" : "a.proto", &error);
    require(schema || (*error.message && (way != 2 || input.size > 1))); /* A seed with no edits is valid. */
    check_schema(schema, input);
    neap_buffer_free(&built);
    return 0;
}
