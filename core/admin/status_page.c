#include "status_page.h"

#include "neap/embedded.h"
#include "neap/text.h"

#define NONCE_MARK "{{nonce}}"

extern const neap_embedded_file neap_admin_files[];

char *neap_status_page_write(neap_buffer *out)
{
    char nonce[2 * NEAP_ID_SIZE - 1];
    neap_text_random_id(nonce);
    neap_text_random_id(nonce + NEAP_ID_SIZE - 1);

    const char *rest = neap_admin_files[0].text;
    for (const char *mark; (mark = strstr(rest, NONCE_MARK)); rest = mark + strlen(NONCE_MARK))
        neap_buffer_printf(out, "%.*s%s", (int)(mark - rest), rest, nonce);
    neap_buffer_printf(out, "%s", rest);
    return neap_format("default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; connect-src 'self'; "
                       "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                       "require-trusted-types-for 'script'",
                       nonce, nonce);
}
