package journal

import (
	"errors"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

var errNoAnswer = errors.New("no answer")

// server stands in for an API server that holds one object. Unlike the stock fake it checks resource versions.
type server struct {
	mutex   sync.Mutex
	object  runtime.Object
	version int
}

// client is one process's way to the server.
type client struct {
	*fake.Clientset
	server *server
	// The server's mutex guards these.
	failure       error
	repliesToLose int
}

func (s *server) connect() *client {
	c := &client{Clientset: &fake.Clientset{}, server: s}
	c.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if c.failure != nil {
			return true, nil, c.failure
		}
		object, err := s.serve(action)
		if err == nil && action.GetVerb() != "get" && c.repliesToLose > 0 {
			c.repliesToLose--
			return true, nil, errNoAnswer
		}
		return true, object, err
	})
	return c
}

// fail makes every request fail, until it is called with nil.
func (c *client) fail(err error) {
	c.server.mutex.Lock()
	defer c.server.mutex.Unlock()
	c.failure = err
}

// loseReply lets the next write be applied, and fail.
func (c *client) loseReply() {
	c.server.mutex.Lock()
	defer c.server.mutex.Unlock()
	c.repliesToLose++
}

func (s *server) remove() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.object = nil
}

func (s *server) serve(action clienttesting.Action) (runtime.Object, error) {
	resource, verb := action.GetResource().GroupResource(), action.GetVerb()
	switch {
	case s.object == nil && verb != "create":
		return nil, apierrors.NewNotFound(resource, Name)
	case s.object != nil && verb == "create":
		return nil, apierrors.NewAlreadyExists(resource, Name)
	case verb == "get":
		return s.object.DeepCopyObject(), nil
	}
	conflict := apierrors.NewConflict(resource, Name, errors.New("it has changed"))
	if deletion, deletes := action.(clienttesting.DeleteAction); deletes {
		if *deletion.GetDeleteOptions().Preconditions.ResourceVersion != strconv.Itoa(s.version) {
			return nil, conflict
		}
		s.object = nil
		return nil, nil
	}
	written := action.(clienttesting.CreateAction).GetObject().DeepCopyObject()
	if verb == "update" && written.(metav1.Object).GetResourceVersion() != strconv.Itoa(s.version) {
		return nil, conflict
	}
	s.version++
	written.(metav1.Object).SetResourceVersion(strconv.Itoa(s.version))
	s.object = written
	return written.DeepCopyObject(), nil
}
