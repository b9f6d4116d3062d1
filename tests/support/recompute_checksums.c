#include "support/recompute_checksums.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/bytes.h"

enum {
    CHUNK = 256 << 10
};

void recompute_set_checksums(char *file, size_t size) {
    const uint64_t header_sum = XXH3_64bits(file, SET_HEADER_SIZE - 8);
    store64(file + SET_HEADER_SIZE - 8, header_sum);
    uint64_t sum = 0;
    size_t place = SET_HEADER_SIZE;
    for (size_t table = 0; table < SET_TABLES; table++) {
        const size_t end =
            place + size_min(load64(file + SET_SIZES_OFFSET + 8 * table), size - 8 - place);
        while (place < end) {
            const size_t chunk = size_min(CHUNK, end - place);
            sum += XXH3_64bits_withSeed(file + place, chunk, header_sum + place);
            place += chunk;
        }
    }
    store64(file + size - 8, sum);
}
