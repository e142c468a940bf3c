/* Holds back pthread_cancel. */
#ifndef TN_CANCEL_H
#define TN_CANCEL_H

#include <pthread.h>

/* Returns the state to restore. */
static inline int tn_forbid_cancellation(void)
{
    int state = PTHREAD_CANCEL_ENABLE;
    (void)pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void tn_restore_cancellation(int state)
{
    (void)pthread_setcancelstate(state, NULL);
}

#endif
