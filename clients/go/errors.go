package dlock

import (
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

// The kinds of failure. Test for them with errors.Is.
var (
	// ErrBusy means that the wait ran out.
	ErrBusy = errors.New("dlock: the lock is busy")
	// ErrGrace means that the server grants nothing for now. It is also ErrBusy.
	ErrGrace = errors.New("dlock: the server is in a grace")
	// ErrDeadlock means that the wait could never end. Release your holds, and start again.
	ErrDeadlock = errors.New("dlock: deadlock")
	// ErrLost means that the hold has ended, was revoked, or could not be renewed in time.
	ErrLost = errors.New("dlock: the hold is lost")
	// ErrReleased means that the hold was released or detached.
	ErrReleased = errors.New("dlock: the hold was released")
	// ErrUnavailable means that the server did not answer in time, or takes no writes.
	ErrUnavailable = errors.New("dlock: the server is unavailable")
	// ErrNoModule means that the server does not have DLOCK, or has an older release.
	ErrNoModule = errors.New("dlock: the server needs the DLOCK module, 0.3.0 or later")
	// ErrDenied means that the password is wrong, or that an ACL forbids the command or the key.
	ErrDenied = errors.New("dlock: access is denied")
	// ErrRefused means that the server gave any other error, such as WRONGTYPE or OOM.
	ErrRefused = errors.New("dlock: the server refused")
	// ErrInvalid means that the options cannot be meant.
	ErrInvalid = errors.New("dlock: invalid options")
	// ErrClosed means that the Client, or its go-redis client, has been closed.
	ErrClosed = errors.New("dlock: the client is closed")
)

var kindsByPrefix = map[error][]string{
	ErrBusy:     {"TIMEOUT ", "CANCELLED "},
	ErrGrace:    {"GRACE "},
	ErrDeadlock: {"DEADLOCK "},
	ErrLost:     {"NOTHELD "},
	ErrNoModule: {"ERR unknown command", "ERR syntax error: unknown option 'SESSION'"},
	ErrDenied:   {"NOAUTH ", "WRONGPASS ", "NOPERM ", "ERR AUTH "},
	ErrUnavailable: {
		"READONLY ", "NOREPLICAS ", "TRYAGAIN ", "CLUSTERDOWN ", "MASTERDOWN ", "LOADING ", "BUSY ",
		"MOVED ", "ASK ", "UNBLOCKED ", "MISCONF ", "NOSESSION ", "TOOMANY ", "ERR max number of clients",
	},
}

type failure struct {
	kind, cause error
	// reply is what the server said, if it said anything.
	reply string
}

func (f *failure) Error() string { return f.kind.Error() + ": " + f.cause.Error() }
func (f *failure) Unwrap() error { return f.cause }
func (f *failure) Is(kind error) bool {
	return kind == f.kind || (kind == ErrBusy && f.kind == ErrGrace)
}

func fail(kind error, cause string) error {
	return &failure{kind: kind, cause: errors.New(cause)}
}

// refusal is for an error reply, or for the status of an outcome.
func refusal(reply string) error {
	for kind, prefixes := range kindsByPrefix {
		for _, prefix := range prefixes {
			if strings.HasPrefix(reply, prefix) {
				return &failure{kind, errors.New(reply), reply}
			}
		}
	}
	return &failure{ErrRefused, errors.New(reply), reply}
}

// classify is for whatever go-redis returns.
func classify(err error) error {
	var reply redis.Error
	switch {
	case err == nil || errors.Is(err, redis.Nil):
		return nil
	case errors.Is(err, redis.ErrClosed):
		return &failure{kind: ErrClosed, cause: err}
	case errors.As(err, &reply):
		return refusal(reply.Error())
	}
	return &failure{kind: ErrUnavailable, cause: err}
}

// isReply says whether the server gave this error, with a text that starts with prefix.
func isReply(err error, prefix string) bool {
	var f *failure
	return errors.As(err, &f) && f.reply != "" && strings.HasPrefix(f.reply, prefix)
}
