/* What the hook passes to the frames image. */
struct thread_start {
    void *(*body)(void *);
    void *argument;
    /* The test that the thread belongs to, from 1, or 0 if it was started before any. */
    unsigned test;
    /* Whether the harness started it to run that test. */
    int is_own;
};
