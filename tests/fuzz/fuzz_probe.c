/* Asks the format of any bytes, gzip included. There is always a reader, or a reason why not. */
#include "formats/foreign/probe.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"trace", "rank0.json", "a.et.json", "a.jsonl", "a-0.prof"};
    struct probe_request request = {
        .name = names[size % COUNT_OF(names)],
        .format = size % 3 ? FORMAT_AUTO : (enum format)(size / 3 % FORMAT_AUTO),
    };
    struct file_probe probe;
    REQUIRE(!probe_file(fuzz_file(data, size), size, &request, &probe));
    REQUIRE(!probe.reader != !probe.why_not);
    REQUIRE(probe.facts.rank >= FACT_UNKNOWN);
    return 0;
}
