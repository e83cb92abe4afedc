nodes:
  Person:
    properties:
      name: string
      born: date?
edges:
  Knows:
    from: Person
    to: Person
    properties: {since: int}
