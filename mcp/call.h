/*
 * The form in which the fronts (HTTP, stdio) hand work to the backends (notes, children,
 * upstreams). A front has checked access before anything gets here.
 *
 * A front removes what its era wraps around a request, and adds what its era wants in a result.
 * A backend does the same on its side. Questions are translated behind this interface: a handshake
 * call is asked through `ask` and never ends in input_required, and a per-request call is never
 * asked and may end in input_required.
 *
 * Spans and strings handed to a callback are valid until it returns. A callback may run before
 * the function that started the work returns, and may call any function of backends.h.
 */
#pragma once

#include "core/base/list.h"
#include "core/policy/policy.h"
#include "mcp/catalogue.h"
#include "mcp/message.h"

struct backend;

/* Who asks, of which service. The front keeps all of it alive while a backend holds the caller. */
struct caller {
    const struct policy *policy;
    const struct service *service;
    struct principal principal;
    const char *scope;  /* held, space-separated */
    int64_t expires_at; /* of its token; a call may go on past that */
    enum era era;
    struct slice capabilities; /* the client's, as an object */
    struct slice client_info;  /* an object, or absent */
    bool in_bundle;            /* it came through a bundle, of which `service` is a member */
};

/* What a request's permission depends on. mcp/gate/authorize_call.h decides on it. */
struct requirement {
    scope_set scopes; /* of its method */
    const char *tool; /* of tools/call; otherwise NULL */
    bool listed;      /* the backend lists that tool */
    bool read_only;   /* and marks it readOnlyHint */
    bool unconnected; /* postern answers that call with a link, and the server never gets it */

    /* In a bundle: the member that it is for, in whose terms the rest then is. NULL until known. */
    const char *member;
};

/* A backend's hold on the access of a call that it has parked. */
struct kept_access {
    void (*release)(struct kept_access *access);
};

/* A request from a backend to a handshake client. The backend owns it. */
struct question {
    const char *method;
    struct slice params;
    /* The front calls this once, unless the question was withdrawn or its call or watch ended. */
    void (*answer)(struct question *question, const struct outcome *outcome);
    /* The client's notifications/progress about this question. The backend restores its token. */
    void (*progress)(struct question *question, struct slice params);
};

/* Where a backend's own messages go. Embedded in a call or a watch. */
struct sink {
    void (*notify)(struct sink *sink, const char *method, struct slice params);
    /* NULL where no question can be delivered: the per-request era, and JSON-only replies. */
    void (*ask)(struct sink *sink, struct question *question);
    void (*withdraw)(struct sink *sink, struct question *question);
};

/* One request. The front owns it, and keeps it until `finish` or backends_cancel(). */
struct call {
    struct caller caller;
    const char *method;
    struct slice params; /* an object or absent, as sent: a backend replaces its `_meta` */
    struct slice meta;   /* params._meta, whose envelope keys and progressToken are not relayed */
    enum log_level log_level;
    struct requirement requirement; /* which the caller meets */

    /* Progress, with the client's own token restored, and logs at `log_level` or above. */
    struct sink sink;

    /* Called once. The result or error may be in the vocabulary of either era. */
    void (*finish)(struct call *call, const struct outcome *outcome);

    /* Set by a backend that knows the call to change nothing, so that it ends with its client. */
    bool only_reads;

    /*
     * For a backend that goes on with the call after `finish`. `lost` is called if the caller loses
     * the access that the call needs, unless the result was released first. May be NULL.
     */
    struct kept_access *(*keep_access)(struct call *call, void (*lost)(void *context),
                                       void *context);

    struct backend *backend;
    void *backend_state; /* NULL unless `backend` has the call */
};

/*
 * Receives what a backend says outside any call, for a handshake session or a listen stream. The
 * front owns it. It lasts through restarts of the backend, and does not keep an idle one running.
 */
struct watch {
    struct caller caller;
    unsigned changes; /* of enum change */
    enum log_level log_level;
    struct sink sink; /* gets notifications with no subscription id */

    struct backend *backend;
    void *backend_state; /* NULL at first, and whenever `backend` does not have the watch */
};

/* A wait for the catalogue. The front owns it, and keeps it until `ready` or backends_forget(). */
struct lookup {
    const struct caller *caller;
    /*
     * For initialize, discovery and subscriptions: the catalogue may lack its tools, and so needs
     * no child of the caller's own. Otherwise the tools are those that this child lists now.
     */
    bool identity_only;
    /* For a listing, which authorizes nothing: tools that were listed earlier spare a launch. */
    bool takes_known_tools;
    /* What is to be served. Only a bundle is given these, and its catalogue has their routes. */
    const struct message *messages;
    size_t message_count;
    /* Called once, with one of the two: a backend that cannot start gives an error. */
    void (*ready)(struct lookup *lookup, const struct catalogue *catalogue,
                  const struct rpc_error *error);

    struct backend *backend;
    void *backend_state; /* NULL unless the look-up is waiting at `backend` */
};
