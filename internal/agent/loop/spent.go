package loop

import pb "github.com/errand/errand/proto/errand/v1"

// Spent sums the usage of model calls.
type Spent struct {
	Input, Output, Cached int64
	Estimated             bool

	cost             float64
	priced, unpriced bool
}

// AddUsage adds one call, or nothing for nil.
func (s *Spent) AddUsage(usage *pb.Usage) {
	if usage == nil {
		return
	}
	// A count below zero would win back budget.
	s.Add(Spent{
		Input: max(0, usage.GetInputTokens()), Output: max(0, usage.GetOutputTokens()), Cached: max(0, usage.GetCachedTokens()),
		Estimated: usage.GetEstimated(), cost: usage.GetCostUsd(), priced: usage.CostUsd != nil, unpriced: usage.CostUsd == nil,
	})
}

// Add adds another sum to this one.
func (s *Spent) Add(other Spent) {
	s.Input += other.Input
	s.Output += other.Output
	s.Cached += other.Cached
	s.cost += other.cost
	s.Estimated = s.Estimated || other.Estimated
	s.priced = s.priced || other.priced
	s.unpriced = s.unpriced || other.unpriced
}

// Tokens returns what counts against a budget.
func (s Spent) Tokens() int64 { return s.Input + s.Output }

// Dollars returns what counts against a budget: the cost of the calls that had a price.
func (s Spent) Dollars() float64 { return s.cost }

// Cost returns the estimate in US dollars, or nil unless every call had a price.
func (s Spent) Cost() *float64 {
	if s.unpriced || !s.priced {
		return nil
	}
	return &s.cost
}

// usage returns the sum as a message, or nil if no call was counted.
func (s Spent) usage() *pb.Usage {
	if !s.priced && !s.unpriced {
		return nil
	}
	return &pb.Usage{InputTokens: s.Input, OutputTokens: s.Output, CachedTokens: s.Cached, CostUsd: s.Cost(), Estimated: s.Estimated}
}
