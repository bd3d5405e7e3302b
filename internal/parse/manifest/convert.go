package manifest

// This is the only use of Kubernetes' own YAML converter. What Kubernetes reads must mean what kubectl and the
// components take it to mean, which is YAML 1.1 (yes is true, 0440 is octal) by way of JSON, and their types have only
// json tags. Package strictyaml does neither.
import kubeyaml "sigs.k8s.io/yaml"

// Marshal writes a Kubernetes object or a component's configuration as YAML.
func Marshal(value any) ([]byte, error) { return kubeyaml.Marshal(value) }

// Unmarshal reads one document as a Kubernetes component would.
func Unmarshal(data []byte, into any) error { return kubeyaml.Unmarshal(data, into) }

func toJSON(text string) ([]byte, error) { return kubeyaml.YAMLToJSON([]byte(text)) }
