/* The ABI of a compiled forest. The caller owns every buffer, and calls are thread-safe. */
#ifndef VW_FOREST_H
#define VW_FOREST_H

#include <stddef.h>
#include <stdint.h>

#define VW_ABI_VERSION 1
#define VW_VOTES_PER_TREE 32768

#ifdef _WIN32
#define VW_EXPORT __declspec(dllexport)
#else
#define VW_EXPORT __attribute__((visibility("default")))
#endif

VW_EXPORT uint32_t vw_abi_version(void);
VW_EXPORT uint32_t vw_feature_count(void);
VW_EXPORT uint32_t vw_class_count(void);
VW_EXPORT uint32_t vw_tree_count(void);

/* Sums the votes of the leaves that each row reaches. NaN is a missing value.
 *
 * rows    n_rows x features
 * votes   n_rows x classes; each row sums to trees x VW_VOTES_PER_TREE
 * leaves  n_rows x trees, each the leaf's index in the node table; or NULL
 *
 * Lengths count elements. Returns 0, or -1 with nothing written if a buffer is too short.
 */
VW_EXPORT int vw_predict(size_t n_rows, const float *rows, size_t rows_length, uint32_t *votes,
                         size_t votes_length, uint32_t *leaves, size_t leaves_length);

/* The same for one row, whose buffers the caller has sized by the counts above. */
VW_EXPORT void vw_predict_row(const float *row, uint32_t *votes);

#endif
