package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// releases locates the Kubernetes and etcd projects' own downloads.
type releases struct {
	kubernetes, etcd string // base URLs
	os, arch         string
}

func (r releases) download(ctx context.Context, bin string, programs []string) error {
	if r.os != "linux" {
		return fmt.Errorf("the Kubernetes project publishes no server builds for %s; put micromamba, mamba or conda on PATH, or work in a Linux container", r.os)
	}
	if err := os.MkdirAll(bin, 0o750); err != nil {
		return err
	}
	for _, program := range programs {
		content, err := r.program(ctx, program)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(bin, program), content, 0o700); err != nil {
			return err
		}
	}
	return nil
}

func (r releases) program(ctx context.Context, name string) ([]byte, error) {
	if name != "etcd" {
		url := fmt.Sprintf("%s/v%s/bin/%s/%s/%s", r.kubernetes, kubernetesVersion, r.os, r.arch, name)
		return getVerified(ctx, url, url+".sha256")
	}
	release, folder := r.etcd+"/v"+etcdVersion, fmt.Sprintf("etcd-v%s-%s-%s", etcdVersion, r.os, r.arch)
	archive, err := getVerified(ctx, release+"/"+folder+".tar.gz", release+"/SHA256SUMS")
	if err != nil {
		return nil, err
	}
	content, err := extract(archive, folder+"/etcd")
	if err != nil {
		return nil, fmt.Errorf("find etcd in %s.tar.gz: %w", folder, err)
	}
	return content, nil
}

func getVerified(ctx context.Context, url, sumsURL string) ([]byte, error) {
	sums, err := get(ctx, sumsURL)
	if err != nil {
		return nil, err
	}
	want := checksumOf(path.Base(url), string(sums))
	if want == "" {
		return nil, fmt.Errorf("%s has no checksum for %s", sumsURL, path.Base(url))
	}
	content, err := get(ctx, url)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(content)
	if got := hex.EncodeToString(sum[:]); !strings.EqualFold(got, want) {
		return nil, fmt.Errorf("checksum of %s is %s, but %q was published", url, got, want)
	}
	return content, nil
}

// checksumOf reads a lone digest, as Kubernetes publishes, or sha256sum's output, as etcd does.
func checksumOf(file, sums string) string {
	if fields := strings.Fields(sums); len(fields) == 1 {
		return fields[0]
	}
	for line := range strings.Lines(sums) {
		if fields := strings.Fields(line); len(fields) == 2 && path.Base(strings.TrimPrefix(fields[1], "*")) == file {
			return fields[0]
		}
	}
	return ""
}

func get(ctx context.Context, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("download %s: %s", url, resp.Status)
	}
	content, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, fmt.Errorf("download %s: %w", url, err)
	}
	return content, nil
}

func extract(archive []byte, name string) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if err != nil {
			return nil, err
		}
		if path.Clean(header.Name) == name {
			return io.ReadAll(files)
		}
	}
}
