/* Walks the node tables that the generated vw_tables.h defines. Needs no C library and no FPU. */
#include "vw_forest.h"

/* A row goes on by `skip` nodes, and by one more if its key in `slot` is above the threshold.
 * Feature f has two slots: a gap is the least key in slot 2f + 1 and the greatest in 2f + 2.
 * A leaf has skip 0 and slot 0, whose key is the least, so a walk stays there. In place of a
 * threshold it holds its row of vw_votes.
 */
typedef struct {
    uint32_t threshold;
    uint16_t slot, skip;
} vw_node;

#include "vw_tables.h"

#define VW_SLOTS (2 * VW_FEATURES + 1)
#define VW_LANES 10 /* trees walked together: about as many as there are free registers */
#define VW_FIRST 8 /* levels walked before the first look for leaves */
#define VW_BLOCK (1 + 4096 / VW_SLOTS) /* rows that take turns on the trees in the cache */
#define VW_INFINITY 0x7f800000u
#define VW_EACH_LANE _Pragma("GCC unroll 16") for (size_t lane = 0; lane < VW_LANES; lane++)

uint32_t vw_abi_version(void) { return VW_ABI_VERSION; }
uint32_t vw_feature_count(void) { return VW_FEATURES; }
uint32_t vw_class_count(void) { return VW_CLASSES; }
uint32_t vw_tree_count(void) { return VW_TREES; }

/* Unsigned keys that sort as the floats do, with both zeros equal. */
static void make_keys(const float *row, uint32_t *keys) {
    keys[0] = 0;
    for (size_t f = 0; f < VW_FEATURES; f++) {
        union { float value; uint32_t bits; } x = {row[f]};
        uint32_t size = x.bits & 0x7fffffffu;
        uint32_t key = x.bits >> 31 ? 0x80000000u - size : 0x80000000u + size;
        uint32_t gap = size > VW_INFINITY ? UINT32_MAX : 0;
        keys[2 * f + 1] = key & ~gap;
        keys[2 * f + 2] = key | gap;
    }
}

static inline const vw_node *step(const vw_node *at, const uint32_t *keys) {
    return at + ((size_t)at->skip + (keys[at->slot] > at->threshold));
}

/* Takes one row down `count` trees at once, with no branch on its values, so that the loads
 * overlap. Spare lanes repeat the first tree. */
static inline void walk(const uint32_t *keys, const uint32_t *roots, size_t count, uint32_t *votes,
                        uint32_t *leaves) {
    const vw_node *at[VW_LANES];
    VW_EACH_LANE at[lane] = vw_nodes + roots[lane < count ? lane : 0];
    for (int level = 0; level < VW_FIRST; level++) VW_EACH_LANE at[lane] = step(at[lane], keys);
    uint16_t going;
    do {
        going = 0;
        VW_EACH_LANE at[lane] = step(at[lane], keys);
        VW_EACH_LANE at[lane] = step(at[lane], keys);
        VW_EACH_LANE going |= at[lane]->skip;
    } while (going);
    uint32_t sum[VW_CLASSES];
    for (size_t c = 0; c < VW_CLASSES; c++) sum[c] = votes[c];
    VW_EACH_LANE if (lane < count) {
        const uint16_t *leaf = vw_votes + (size_t)at[lane]->threshold * VW_CLASSES;
        for (size_t c = 0; c < VW_CLASSES; c++) sum[c] += leaf[c];
        if (leaves) leaves[lane] = (uint32_t)(at[lane] - vw_nodes);
    }
    for (size_t c = 0; c < VW_CLASSES; c++) votes[c] = sum[c];
}

int vw_predict(size_t n_rows, const float *rows, size_t rows_length, uint32_t *votes,
               size_t votes_length, uint32_t *leaves, size_t leaves_length) {
    if (n_rows > rows_length / VW_FEATURES || n_rows > votes_length / VW_CLASSES ||
        (leaves && n_rows > leaves_length / VW_TREES))
        return -1;
    for (size_t i = 0; i < n_rows * VW_CLASSES; i++) votes[i] = 0;
    for (size_t start = 0; start < n_rows; start += VW_BLOCK) {
        uint32_t keys[VW_BLOCK][VW_SLOTS];
        size_t end = n_rows - start < VW_BLOCK ? n_rows : start + VW_BLOCK;
        for (size_t r = start; r < end; r++) make_keys(rows + r * VW_FEATURES, keys[r - start]);
        for (size_t tree = 0; tree < VW_TREES; tree += VW_LANES) {
            size_t count = VW_TREES - tree < VW_LANES ? VW_TREES - tree : VW_LANES;
            for (size_t r = start; r < end; r++)
                walk(keys[r - start], vw_roots + tree, count, votes + r * VW_CLASSES,
                     leaves ? leaves + r * VW_TREES + tree : NULL);
        }
    }
    return 0;
}

void vw_predict_row(const float *row, uint32_t *votes) {
    vw_predict(1, row, VW_FEATURES, votes, VW_CLASSES, NULL, 0);
}
