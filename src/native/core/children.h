/* Knows which forks still have a process that can read what it inherited. Forks are numbered from
 * zero, in order. Callers hold the allocator's lock. */
#ifndef TN_CHILDREN_H
#define TN_CHILDREN_H

#include "source.h"

/* The number that the next fork will have. */
extern __attribute__((visibility("hidden"))) uint32_t tn_forks;

/* Whether a child of one of the forks from `first` up to, not including, `end` may be alive. */
TN_MUST_CHECK bool tn_children_live(uint32_t first, uint32_t end);

/* The three steps of a fork. One that is not `watched` never counts as alive. */
void tn_children_before_fork(bool watched);
void tn_children_in_parent(void);
void tn_children_in_child(void);

#endif
