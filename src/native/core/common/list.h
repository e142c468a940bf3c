/* Doubly linked lists of any struct that has `prev` and `next`. `head` is the address of the
 * pointer to the first item. */
#ifndef TN_LIST_H
#define TN_LIST_H

#define LIST_PUSH(head, item)                                                                      \
    do {                                                                                           \
        (item)->prev = NULL;                                                                       \
        (item)->next = *(head);                                                                    \
        if (*(head)) {                                                                             \
            (*(head))->prev = (item);                                                              \
        }                                                                                          \
        *(head) = (item);                                                                          \
    } while (0)

#define LIST_REMOVE(head, item)                                                                    \
    do {                                                                                           \
        *((item)->prev ? &(item)->prev->next : (head)) = (item)->next;                             \
        if ((item)->next) {                                                                        \
            (item)->next->prev = (item)->prev;                                                     \
        }                                                                                          \
    } while (0)

#endif
