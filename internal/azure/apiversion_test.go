package azure

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aksrotate/aksrotate/internal/cluster"
	"github.com/aksrotate/aksrotate/internal/pool"
	"github.com/aksrotate/aksrotate/test/sandbox/arm"
)

const blueGreen = `{"upgradeStrategy": "BlueGreen", "kubeletConfig": {"seccompDefault": "RuntimeDefault"}}`

func withWork(settings string) []arm.Pool {
	return []arm.Pool{arm.SystemPool("default", smallSize, 1), arm.UserPool("work", smallSize, 1).With(settings)}
}

func TestPoolIsWrittenAtTheOldestVersionThatKeepsItsSettings(t *testing.T) {
	const laterPreview = "2027-03-02-preview"
	for name, test := range map[string]struct {
		settings, version string
		behaviour         arm.Behaviour
	}{
		"plain":                    {settings: `{}`, version: arm.SDKVersion},
		"a stable setting":         {settings: `{"artifactStreamingProfile": {"enabled": true}}`, version: arm.NewerVersion},
		"a stable value":           {settings: `{"securityProfile": {"sshAccess": "EntraId"}}`, version: arm.NewerVersion},
		"preview settings":         {settings: blueGreen, version: arm.PreviewVersion},
		"an unknown setting":       {settings: `{"warpDrive": {"factor": 9}}`, version: arm.PreviewVersion},
		"a withdrawn preview":      {settings: blueGreen, version: laterPreview, behaviour: arm.Behaviour{LaterPreview: laterPreview}},
		"unknown, with no preview": {settings: `{"warpDrive": {"factor": 9}}`, version: arm.NewerVersion, behaviour: arm.Behaviour{NoPreviewVersion: true}},
	} {
		t.Run(name, func(t *testing.T) {
			s, c := simulate(t, arm.Options{Pools: withWork(test.settings), Behaviour: test.behaviour})
			ctx, done, work, before := t.Context(), finish(t.Context()), livePool(t, c, "work"), s.Settings("work")
			must(t, done(c.CreatePool(ctx, cloneAs(work, "blue"))))
			same(t, lastWrite(s).APIVersion, test.version)
			same(t, pool.Diff(work.Clone(), livePool(t, c, "blue")), nil)

			must(t, done(c.UpdatePool(ctx, work, work)))
			same(t, lastWrite(s).APIVersion, test.version)
			same(t, s.Settings("work"), before)
		})
	}
}

func TestPreviewDefaultsNeedNoPreviewWrite(t *testing.T) {
	s, c := simulate(t, arm.Options{Pools: withWork(
		`{"enableOSDiskFullCaching": false, "nodeInitializationTaints": [], "upgradeSettings": {"upgradeGateSettings": {"enabled": false}}}`)})
	work := livePool(t, c, "work")
	same(t, work.Properties.Text("upgradeStrategy"), "Rolling")
	same(t, work.NewerThanSDK(), nil)
	must(t, finish(t.Context())(c.CreatePool(t.Context(), cloneAs(work, "blue"))))
	same(t, lastWrite(s).APIVersion, arm.SDKVersion)
}

func TestPreviewSettingGoesBackToItsDefault(t *testing.T) {
	s, c := simulate(t, arm.Options{Pools: withWork(`{"upgradeStrategy": "BlueGreen"}`), Behaviour: arm.Behaviour{OlderPutKeepsNewerFields: true}})
	work := livePool(t, c, "work")
	must(t, finish(t.Context())(c.UpdatePool(t.Context(), work, work.With(pool.Edit{Path: "upgradeStrategy", Value: "Rolling"}))))
	same(t, lastWrite(s).Document().Get("properties.upgradeStrategy"), "Rolling")
	same(t, livePool(t, c, "work").NewerThanSDK(), nil)
}

func TestInitializationTaintsAreNeverLostInSilence(t *testing.T) {
	for name, accepted := range map[string]bool{"as the model says": true, "as the docs say": false} {
		t.Run(name, func(t *testing.T) {
			s, c := simulate(t, arm.Options{
				Pools: withWork(`{"nodeInitializationTaints": ["setup=1:NoSchedule"]}`), Behaviour: arm.Behaviour{PoolPutTakesInitializationTaints: accepted},
			})
			ctx, done, work := t.Context(), finish(t.Context()), livePool(t, c, "work")
			taints := func(name string) []string { return livePool(t, c, name).Properties.Strings(pool.InitializationTaints) }
			must(t, done(c.UpdatePool(ctx, work, withCount(work, 2))))
			same(t, taints("work"), []string{"setup=1:NoSchedule"})

			err := done(c.CreatePool(ctx, cloneAs(work, "blue")))
			if accepted {
				must(t, err)
				same(t, taints("blue"), taints("work"))
				return
			}
			hasClass(t, err, Refused, "--unset nodeInitializationTaints")
			same(t, s.Pool("blue"), nil)
		})
	}
}

func TestRefusedVersionIsAskedOnceAndReported(t *testing.T) {
	for name, test := range map[string]struct {
		behaviour arm.Behaviour
		refused   []string
	}{
		"no preview": {arm.Behaviour{NoPreviewVersion: true}, []string{arm.PreviewVersion}},
		"neither":    {arm.Behaviour{NoNewerVersion: true}, []string{arm.NewerVersion, arm.PreviewVersion}},
	} {
		t.Run(name, func(t *testing.T) {
			s, c := simulate(t, arm.Options{Behaviour: test.behaviour})
			snapshot := supplied(t, c)
			livePool(t, c, "work")
			same(t, len(snapshot.Pools), 2)
			for _, version := range test.refused {
				same(t, strings.Contains(snapshot.Unread[cluster.SourceNewerAPI], version), true)
				same(t, len(slices.DeleteFunc(s.Requests(), func(r arm.Request) bool { return r.APIVersion != version })), 1)
			}
			mentions(t, readError(t, connectTo(t, s, func(o *Options) { o.APIVersion = arm.PreviewVersion })), arm.PreviewVersion)
		})
	}
}

func TestGivenStableVersionHidesPreviewSettingsAndSaysSo(t *testing.T) {
	_, c := simulate(t, arm.Options{}, func(o *Options) { o.APIVersion = arm.NewerVersion })
	same(t, supplied(t, c).Unread, map[cluster.Source]string{cluster.SourceNewerAPI: "--api-version 2026-09-01 is not a preview"})
}

func TestOtherRefusalKeepsTheVersion(t *testing.T) {
	s, c := simulate(t, arm.Options{})
	s.Inject(arm.Fault{Kind: arm.ErrorReply, PathContains: "/agentPools", Status: http.StatusBadRequest, Code: "BadRequest"})
	hasClass(t, readError(t, c), Refused)
	same(t, supplied(t, c).Unread, nil)
}
