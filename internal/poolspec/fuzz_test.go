package poolspec_test

import (
	"os"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/internal/poolspec"
)

// use takes a request as far as the planner does without a cluster.
func use(t *testing.T, request pool.Request) {
	t.Helper()
	live := pool.Pool{Name: request.Pool}.With(pool.Edit{Path: pool.VMSize, Value: "D"}, pool.Edit{Path: pool.Count, Value: 2})
	request.HashedName(false)
	want, err := pool.Desired(live, request)
	if err != nil {
		return
	}
	pool.Diff(live, want)
	if _, err := want.CreateBody(); err != nil {
		t.Errorf("the request %v was accepted, and has no body: %v", request, err)
	}
}

func FuzzPoolsFile(f *testing.F) {
	show, err := os.ReadFile("testdata/az-nodepool-show.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(show)
	for _, text := range []string{
		"x-a: &a {kubeletConfig: {podMaxPids: 1, kubeReserved: {a: [[1]]}}}\npools:\n- name: a\n  <<: [*a]\n  newName: b\n  nodeTaints: null\n  tags: {a: b}\n",
		`{"pools":[{"name":"a","newerProperties":{"a.b":[1]},"virtualMachinesProfile":{"scale":{"manual":[{"size":"D","count":2}]}}}]}`,
		`{"value":[{"id":"/p","name":"a","properties":{"enableAutoScaling":true,"count":1,"minCount":0,"maxCount":"2"}}]}`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		requests, err := poolspec.ParseFile(text)
		if (err == nil) == (len(requests) == 0) {
			t.Fatalf("got %d pools and the error %v", len(requests), err)
		}
		for _, request := range requests {
			if !pool.NamePattern.MatchString(request.Pool) {
				t.Fatalf("the pool name %q was accepted", request.Pool)
			}
			use(t, request)
		}
	})
}

// FuzzFlagValues gives the same words, separated by tabs, to one property's flag, to --set and to --unset.
func FuzzFlagValues(f *testing.F) {
	properties := pool.Properties()
	for row := range properties {
		for _, words := range []string{"1", "a=b,c=d\te=", "80-90/tcp", `{"podMaxPids": 1}`, `linuxOSConfig={"sysctls":{"fsNrOpen":1}}`} {
			f.Add(uint8(row), words)
		}
	}
	f.Fuzz(func(t *testing.T, row uint8, words string) {
		try := func(edits []pool.Edit, err error) {
			if err == nil {
				use(t, pool.Request{Pool: "a", Edits: edits})
			}
		}
		try(poolspec.FlagEdits(properties[int(row)%len(properties)], strings.Split(words, "\t")))
		try(poolspec.SetEdits(words, row%2 == 0))
		try(poolspec.UnsetEdits(words, row%2 == 0))
	})
}
