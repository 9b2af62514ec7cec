#include "tests/unit/support.h"
#include "web/fair_queue.h"

#include <ctype.h>
#include <string.h>

/* A sender is one letter: a capital for a user, and a small one for an anonymous network. */
struct job {
    char sender[2];
    struct backlog *backlog; /* while it runs */
    struct link link;
};

struct fixture {
    struct fair_queue queue;
    struct job jobs[4096];
    size_t count;
    char text[4096];
};

static struct job *job_of(struct link *link)
{
    return link ? CONTAINER_OF(link, struct job, link) : NULL;
}

/* Adds a job for each letter, and returns the senders of those that found no room. */
static const char *add(struct fixture *fixture, const char *senders)
{
    char *out = fixture->text;
    for (; *senders; senders++) {
        struct job *job = &fixture->jobs[fixture->count++];
        job->sender[0] = *senders;
        struct sender sender = {job->sender, islower(*senders)};
        const struct job *loser = job_of(fair_queue_add(&fixture->queue, sender, &job->link));
        if (loser)
            *out++ = loser->sender[0];
    }
    *out = '\0';
    return fixture->text;
}

static struct job *start(struct fixture *fixture)
{
    struct backlog *backlog = NULL;
    struct job *job = job_of(fair_queue_start(&fixture->queue, &backlog));
    if (job)
        job->backlog = backlog;
    return job;
}

static void finish(struct fixture *fixture, struct job *job)
{
    fair_queue_finish(&fixture->queue, job->backlog);
    job->backlog = NULL;
}

/* Runs all jobs as one thread would, and returns their senders. */
static const char *drain(struct fixture *fixture)
{
    char *out = fixture->text;
    for (struct job *job; (job = start(fixture)); finish(fixture, job))
        *out++ = job->sender[0];
    *out = '\0';
    const struct fair_queue *queue = &fixture->queue;
    assert_int_equal(queue->waiting + queue->by_name.count, 0);
    return fixture->text;
}

static void senders_take_turns_from_the_first_job(void **state)
{
    (void)state;
    struct fixture fixture = {.queue = {.capacity = 100, .running_max = 2}};
    assert_string_equal(add(&fixture, "AAAABBC"), "");
    assert_string_equal(drain(&fixture), "ABCABAA");
}

static void anonymous_senders_share_every_second_turn(void **state)
{
    (void)state;
    struct fixture fixture = {.queue = {.capacity = 100, .running_max = 2}};
    add(&fixture, "aabcdeAAB");
    assert_string_equal(drain(&fixture), "AaBbAcdea");
}

static void one_sender_leaves_threads_for_the_others(void **state)
{
    (void)state;
    struct fixture fixture = {.queue = {.capacity = 100, .running_max = 2}};
    add(&fixture, "AAAA");
    start(&fixture);
    start(&fixture);
    assert_false(fair_queue_can_start(&fixture.queue));
    assert_null(start(&fixture));
    add(&fixture, "B");
    assert_true(fair_queue_can_start(&fixture.queue));
    assert_ptr_equal(start(&fixture), &fixture.jobs[4]);
    finish(&fixture, &fixture.jobs[4]);
    finish(&fixture, &fixture.jobs[0]);
    finish(&fixture, &fixture.jobs[1]);
    assert_string_equal(drain(&fixture), "AA");
}

static void in_a_full_queue_the_largest_holder_gives_way(void **state)
{
    (void)state;
    struct fixture fixture = {.queue = {.capacity = 6, .running_max = 1}};
    assert_string_equal(add(&fixture, "AAAAAAA"), "A");
    assert_string_equal(add(&fixture, "BBBB"), "AAAB");
    assert_ptr_equal(start(&fixture), &fixture.jobs[0]);
    finish(&fixture, &fixture.jobs[0]);
    assert_string_equal(drain(&fixture), "BABAB");

    assert_string_equal(add(&fixture, "aabcdef"), "a");
    assert_string_equal(add(&fixture, "gAA"), "gab");
    drain(&fixture);

    fixture.queue.capacity = 20;
    add(&fixture, "AAAAAAAAAAAAAAAAAAAA");
    assert_string_equal(add(&fixture, "aA"), "AA");
    drain(&fixture);
}

static void any_sequence_keeps_the_bounds_and_each_senders_order(void **state)
{
    (void)state;
    static const char senders[] = "AAAABCaab";
    struct fixture fixture = {.queue = {.capacity = 12, .running_max = 2}};
    struct job *threads[5] = {0};
    const struct job *last_started[128] = {0};
    size_t running[128] = {0};
    size_t ended = 0;
    for (uint64_t seed = 1; fixture.count < COUNT_OF(fixture.jobs);) {
        struct job **thread = &threads[support_random(&seed) % COUNT_OF(threads)];
        if (support_random(&seed) % 3 == 0) {
            char sender = senders[support_random(&seed) % strlen(senders)];
            ended += strlen(add(&fixture, (char[]){sender, '\0'}));
        } else if (*thread) {
            running[(unsigned char)(*thread)->sender[0]]--;
            finish(&fixture, *thread);
            *thread = NULL;
            ended++;
        } else if ((*thread = start(&fixture))) {
            unsigned char sender = (unsigned char)(*thread)->sender[0];
            assert_true(++running[sender] <= fixture.queue.running_max);
            assert_true(!last_started[sender] || last_started[sender] < *thread);
            last_started[sender] = *thread;
        }
        assert_true(fixture.queue.waiting <= fixture.queue.capacity);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        if (threads[i]) {
            finish(&fixture, threads[i]);
            ended++;
        }
    }
    assert_int_equal(ended + strlen(drain(&fixture)), fixture.count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(senders_take_turns_from_the_first_job),
        cmocka_unit_test(anonymous_senders_share_every_second_turn),
        cmocka_unit_test(one_sender_leaves_threads_for_the_others),
        cmocka_unit_test(in_a_full_queue_the_largest_holder_gives_way),
        cmocka_unit_test(any_sequence_keeps_the_bounds_and_each_senders_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
