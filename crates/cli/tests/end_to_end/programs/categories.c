#include "net.h"
#include <stdio.h>
#include <string.h>

static int kind(const char *text) { return (int)net_category(NET_FEATURE_KIND, text, strlen(text)); }

int main(void) {
    printf("%d %d %d %d %d ", kind("=1+1"), kind("say \"so\""), kind("\xc3\xa9lan"), kind("oa"), kind("large"));
    printf("%d %d\n", (int)net_category(NET_FEATURE_SIZE, "larger", 5), (int)net_category(9, NULL, 0));
    printf("%s %s %s\n", net_label(0), net_label(1), net_label(2));
    return net_label(NET_LABEL_COUNT) != NULL;
}
