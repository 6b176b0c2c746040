/* One record as one line, and back. docs/files.md describes the formats. */
#ifndef NEAP_FILE_FORMATS_H
#define NEAP_FILE_FORMATS_H

#include "neap/systems.h"

typedef struct {
    neap_line_format format;
    neap_serde_form key_form, value_form;
    int32_t partition; /* This and `offset` are what kcat printed in the last line, or -1. */
    int64_t offset;
    neap_buffer key, value, headers, header_name, header_value, field;
} neap_line_parser;

void neap_line_parser_init(neap_line_parser *parser, neap_line_format format, const neap_stream *input);
/* Fills in the key, value and headers, which borrow from `line` and the parser, and the timestamp. With none
 * in the line, it sets `timestamp_is_local` and leaves the time to the caller. */
bool neap_line_parse(neap_line_parser *parser, neap_bytes line, neap_record *record, neap_error *error);
/* Sets only the parser's `partition` and `offset`, mostly without reading all the line. It fails only if the
 * line is too faulty to tell its partition. */
bool neap_line_find_place(neap_line_parser *parser, neap_bytes line, neap_error *error);
void neap_line_parser_free(neap_line_parser *parser);

typedef struct {
    neap_line_format format;
    neap_serde_form key_form, value_form;
    neap_buffer opening; /* What every line starts with. */
} neap_line_printer;

/* Lines name `topic` only if it is not the output's own. */
neap_line_printer neap_line_printer_for(neap_line_format format, const neap_stream *output,
                                        const char *topic);
/* Appends the line and its newline. */
void neap_line_print(const neap_line_printer *printer, const neap_record *record, neap_buffer *out);
void neap_line_printer_free(neap_line_printer *printer);

/* JSON that is not one document to a line. `text` starts at a file's first line, and may be cut short. */
bool neap_json_spans_lines(neap_bytes text);
bool neap_json_lists_objects(neap_bytes line);

#endif
