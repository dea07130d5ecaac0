/* What the hook passes to the frames image. */
struct thread_start {
    void *(*body)(void *);
    void *argument;
    /* The number of the thread's test, counted from 1, or 0 if the thread was started before any test. */
    unsigned test;
    /* True for the thread that the harness started to run the test, and false for a helper thread. */
    int is_own;
};
