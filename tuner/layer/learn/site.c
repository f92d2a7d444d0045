#include "learn/site.h"

#include <stdlib.h>

void site_release(Site *site) {
    if (--site->references == 0) {
        text_free(&site->about);
        free(site);
    }
}
