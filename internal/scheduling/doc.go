// Package scheduling predicts what kube-scheduler and AKS will do, without asking either.
//
// A [NodeTemplate] predicts the nodes that a pool will get, and a [Simulator] says
// whether and where pods fit on live or predicted nodes. The plan and the drain share both.
package scheduling
