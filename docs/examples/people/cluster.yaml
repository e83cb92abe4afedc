version: 1
graphs:
  people:
    schema: schema.yaml
policy: policy.cedar
