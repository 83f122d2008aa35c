package settings

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/aksrotate/aksrotate/internal/workload"
)

// Rules returns the settings that decide how each pod moves, for the plan and the drain alike.
func (s Settings) Rules() (workload.Rules, error) {
	waitFor, err := parseSelectors(s.WaitFor)
	if err != nil {
		return workload.Rules{}, fmt.Errorf("--wait-for %w", err)
	}
	return workload.Rules{
		EvictSingletons: s.Singletons == Evict,
		EvictJobs:       s.Jobs == Evict,
		WaitFor:         waitFor,
		Accepted:        s.Allow.Accepts,
	}, nil
}

// cleanSelectors drops blank values, which would select every pod.
func cleanSelectors(texts []string) ([]string, error) {
	texts = slices.DeleteFunc(slices.Clone(texts), isBlank)
	_, err := parseSelectors(texts)
	return texts, err
}

func parseSelectors(texts []string) ([]labels.Selector, error) {
	var selectors []labels.Selector
	for _, text := range texts {
		selector, err := labels.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("%q is not a label selector: %w", text, err)
		}
		selectors = append(selectors, selector)
	}
	return selectors, nil
}
