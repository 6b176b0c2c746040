/* Reads any bytes as an input file. Each record must print as one line that reads back the same, and seeking
 * must find the record that reading did. The first byte chooses the format and the serdes. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "disk.h"
#include "input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static neap_buffer print(const neap_stream *stream, const neap_record *record)
{
    neap_line_printer printer = neap_line_printer_for(NEAP_FORMAT_RECORDS, stream, stream->topic);
    neap_buffer line = {0};
    neap_line_print(&printer, record, &line);
    neap_line_printer_free(&printer);
    assert(memchr(line.data, '\n', line.size) == line.data + line.size - 1);
    return line;
}

/* JSON may lose its outer white space and its line breaks, and must then stay as it is. */
static void check_same(neap_serde serde, neap_bytes before, neap_bytes after)
{
    assert(!before.data == !after.data);
    assert(serde.form == NEAP_FORM_JSON || neap_bytes_equal(before, after));
}

static void check_round_trip(const neap_stream *stream, const neap_record *record)
{
    neap_buffer line = print(stream, record);
    neap_line_parser parser = {
        .format = NEAP_FORMAT_RECORDS, .key_form = stream->key.form, .value_form = stream->value.form};
    neap_record again = {0};
    neap_error error;
    bool parsed = neap_line_parse(&parser, (neap_bytes){line.data, line.size - 1}, &again, &error);
    assert(parsed);
    check_same(stream->key, record->key, again.key);
    check_same(stream->value, record->value, again.value);
    assert(neap_bytes_equal(record->headers, again.headers));

    neap_buffer second = print(stream, &again);
    assert(neap_bytes_equal(neap_buffer_bytes(&line), neap_buffer_bytes(&second)));
    neap_buffer_free(&second);
    neap_buffer_free(&line);
    neap_line_parser_free(&parser);
}

static void read_all(neap_file_input *input, const neap_stream *stream)
{
    neap_record record = {0};
    neap_error error;
    int64_t count = 0;
    uint64_t last_checksum = 0;
    for (; neap_file_input_read(input, &record, &error) == NEAP_LINE_READY; count++) {
        assert(record.offset == count && neap_file_input_lag(input) >= 1);
        check_round_trip(stream, &record);
        last_checksum = neap_checksum(input->line);
        neap_file_input_advance(input);
    }
    if (count < 2)
        return;
    bool found = neap_file_input_seek(input, count - 1, &error) &&
                 neap_file_input_read(input, &record, &error) == NEAP_LINE_READY;
    assert(found && neap_checksum(input->line) == last_checksum);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    neap_files_options options = {.input_format = (neap_line_format)(data[0] % 3)};
    neap_stream stream = {.id = "in",
                          .topic = "in",
                          .key.form = (neap_serde_form)(data[0] / 3 % 5),
                          .value.form = (neap_serde_form)(data[0] / 15 % 5)};

    int file = memfd_create("lines", 0);
    bool written = neap_disk_write(file, (neap_bytes){(const char *)data + 1, size - 1});
    assert(written);
    neap_buffer path = {0};
    neap_buffer_printf(&path, "/proc/self/fd/%d", file);

    neap_file_input input = {0};
    neap_error error;
    bool opened = neap_file_input_open(&input, path.data, &stream, &options, &error);
    assert(opened);
    read_all(&input, &stream);
    neap_file_input_close(&input);
    neap_buffer_free(&path);
    close(file);
    return 0;
}
