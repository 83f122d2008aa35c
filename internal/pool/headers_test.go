package pool

import (
	"maps"
	"strings"
	"testing"
)

func TestParseHeaders(t *testing.T) {
	for text, want := range map[string]Headers{
		"":                          {},
		"UseWindowsGen2VM=true":     {"UseWindowsGen2VM": "true"},
		"A = 1 , B=x-y ,":           {"A": "1", "B": "x-y"},
		"EnableSecretRotation=true": {"EnableSecretRotation": "true"},
		"AKSHTTPCustomFeatures=Microsoft.ContainerService/AzureLinuxV3Preview": {"AKSHTTPCustomFeatures": "Microsoft.ContainerService/AzureLinuxV3Preview"},
		"Features=a,features=b/c": {"Features": "a,b/c"},
	} {
		if got, err := ParseHeaders(text); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"X-Auth=hunter2", "X-Functions-Key=hunter2", "X-Sas=hunter2", "A=Bearer hunter2", "A=https://example.test/x?sig=hunter2", "A=user:hunter2",
		"A=hunter2+c2VjcmV0==", "A=eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.hunter2", "A=on,a=hunter2~x",
		"hunter2", "A=", "=hunter2", "A B=hunter2", "A=hunter2\r\nB: 2", "authorization=hunter2", "X-Api-Key=hunter2", "If-Match=*", "Host=hunter2",
	} {
		if _, err := ParseHeaders(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives the error %v", text, err)
		}
	}
}

func TestCloneKeepsTheGenerationOfAWindowsPool(t *testing.T) {
	const gen1, gen2 = "AKSWindows-2022-containerd-20348.1.261208", "AKSWindows-2022-containerd-gen2-20348.1.261208"
	for name, test := range map[string]struct {
		sku, image string
		given      Headers
		want       string
	}{
		"generation 1":           {"Windows2022", gen1, nil, ""},
		"generation 2":           {"Windows2022", gen2, nil, "UseWindowsGen2VM=true"},
		"beside another header":  {"Windows2022", gen2, Headers{"Extra": "hunter2"}, "Extra, UseWindowsGen2VM=true"},
		"given up":               {"Windows2022", gen2, Headers{"usewindowsgen2vm": "false"}, "usewindowsgen2vm=false"},
		"the size decides":       {"Windows2025", gen2, nil, ""},
		"a pool that ran Ubuntu": {"Windows2022", "AKSUbuntu-2204gen2containerd-202612.08.0", nil, ""},
	} {
		p := Pool{Properties: Document{OSType: "Windows", OSSKU: test.sku, NodeImage: test.image}, Headers: test.given}
		if got := p.Renamed("next").Clone().Headers.Redacted(); got != test.want {
			t.Errorf("%s: the headers are %q", name, got)
		}
	}
}

func FuzzParseHeaders(f *testing.F) {
	f.Add("UseWindowsGen2VM=true, A=b=c,a=d")
	f.Fuzz(func(t *testing.T, text string) {
		headers, _ := ParseHeaders(text)
		for name, value := range headers {
			if strings.ContainsAny(name+value, "\r\n\x00") || strings.EqualFold(name, "Authorization") {
				t.Errorf("%q gives the header %q: %q", text, name, value)
			}
		}
	})
}
