// As much of Arduino as the example sketch uses. Its main function runs the loop once.
#include <stdio.h>

static struct {
    void begin(long) {}
    void print(const char *text) { printf("%s", text); }
    void println(const char *text) { printf("%s\n", text); }
    void println(double value, int digits) { printf("%.*f\n", digits, value); }
} Serial;

static unsigned long micros() { return 0; }
static void delay(unsigned long) {}

void setup();
void loop();

int main() {
    setup();
    loop();
}
