#include "trace.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { FRAMES_SHOWN = 24, FRAMES_SEARCHED = 200 };

/* The length of the name of one of Neap's own files, if `text` starts with one; else 0. */
static size_t embedded_prefix(const char *text)
{
    for (const neap_embedded_file *module = neap_embedded_modules; module->path; module++) {
        size_t size = strlen(module->path);
        if (strncmp(text, module->path, size) == 0)
            return size;
    }
    return 0;
}

static void add_frame(neap_error *traceback, const char *file, const lua_Debug *frame)
{
    size_t used = strlen(traceback->message);
    char *end = traceback->message + used;
    size_t room = sizeof traceback->message - used;
    if (*frame->what == 'C')
        snprintf(end, room, "\n\t[C]: in %s '%s'", frame->namewhat, frame->name);
    else if (frame->name)
        snprintf(end, room, "\n\t%s:%d: in %s '%s'", file, frame->currentline, frame->namewhat, frame->name);
    else if (*frame->what == 'm')
        snprintf(end, room, "\n\t%s:%d: in the main chunk", file, frame->currentline);
    else
        snprintf(end, room, "\n\t%s:%d: in the function from line %d", file, frame->currentline,
                 frame->linedefined);
}

void neap_site_capture(neap_site *site, lua_State *L, int level)
{
    if (site->is_pinned)
        return;
    site->where[0] = '\0';
    neap_error_set(&site->traceback, "stack traceback:");

    int frames = 0;
    lua_Debug frame;
    for (; level < FRAMES_SEARCHED && lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sln", &frame);
        if (*frame.what == 'C' && !frame.name)
            continue; /* The host's own. */
        const char *file = *frame.source == '@' ? frame.source + 1 : frame.short_src;
        if (!site->where[0] && frame.currentline > 0 && !embedded_prefix(file))
            snprintf(site->where, sizeof site->where, "%s:%d", file, frame.currentline);
        if (frames++ < FRAMES_SHOWN)
            add_frame(&site->traceback, file, &frame);
    }
    if (frames == 0)
        neap_site_clear(site);
    else if (frames > FRAMES_SHOWN)
        neap_error_set(&site->traceback, "%s\n\t...", site->traceback.message);
}

void neap_site_clear(neap_site *site)
{
    if (!site->is_pinned)
        site->where[0] = site->traceback.message[0] = '\0';
}

void neap_site_pin(neap_site *site, bool is_pinned)
{
    site->is_pinned = is_pinned;
}

static bool names_a_line(const char *message)
{
    const char *mark = strstr(message, ".lua:");
    return mark && isdigit((unsigned char)mark[strlen(".lua:")]);
}

void neap_site_locate(const neap_site *site, const char *message, neap_error *error)
{
    size_t own = embedded_prefix(message);
    if (own && message[own] == ':')
        message += own + strspn(message + own, ":0123456789 ");

    if (!site->where[0] || names_a_line(message) || strstr(message, site->where))
        neap_error_set(error, "%s", message);
    else
        neap_error_set(error, "%s: %s", site->where, message);
}
