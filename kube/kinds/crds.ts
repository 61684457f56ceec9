import * as z from 'zod';
import { machineSchema } from './machine.ts';
import { machineClassSchema } from './machine-class.ts';
import { machineDeploymentSchema } from './machine-deployment.ts';
import { machineDisruptionBudgetSchema } from './machine-disruption-budget.ts';
import { machineSetSchema } from './machine-set.ts';
import {
  MachineClasses,
  MachineDeployments,
  MachineDisruptionBudgets,
  MachineSets,
  Machines,
  type Resource,
} from './resources.ts';

interface Column {
  name: string;
  type: string;
  jsonPath: string;
  priority?: number;
}

interface Presentation {
  shortName: string;
  subresources?: object;
  columns?: Column[];
}

export interface CustomResourceDefinition {
  apiVersion: string;
  kind: string;
  metadata: { name: string };
  spec: object;
}

const age: Column = { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' };
const count = (name: string, jsonPath: string): Column => ({ name, type: 'integer', jsonPath });
const scalable = { status: {}, scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' } };

/** The CustomResourceDefinitions of upstream's four kinds and our own, made from the schemas that give their types. */
export function customResourceDefinitions(): CustomResourceDefinition[] {
  return [
    define(MachineClasses, machineClassSchema, { shortName: 'mcc' }),
    define(MachineDeployments, machineDeploymentSchema, {
      shortName: 'mcd',
      subresources: scalable,
      columns: [
        count('Ready', '.status.readyReplicas'),
        count('Desired', '.spec.replicas'),
        count('Up-to-date', '.status.updatedReplicas'),
        count('Available', '.status.availableReplicas'),
        age,
      ],
    }),
    define(MachineSets, machineSetSchema, {
      shortName: 'mcs',
      subresources: scalable,
      columns: [
        count('Desired', '.spec.replicas'),
        count('Current', '.status.replicas'),
        count('Ready', '.status.readyReplicas'),
        age,
      ],
    }),
    define(Machines, machineSchema, {
      shortName: 'mc',
      subresources: { status: {} },
      columns: [
        { name: 'Status', type: 'string', jsonPath: '.status.currentStatus.phase' },
        age,
        { name: 'Node', type: 'string', jsonPath: '.metadata.labels.node' },
        { name: 'ProviderID', type: 'string', jsonPath: '.spec.providerID', priority: 1 },
        { name: 'Class', type: 'string', jsonPath: '.spec.class.name', priority: 1 },
      ],
    }),
    define(MachineDisruptionBudgets, machineDisruptionBudgetSchema, {
      shortName: 'mdb',
      subresources: { status: {} },
      columns: [
        { name: 'Max', type: 'string', jsonPath: '.spec.maxDisrupted' },
        count('Allowed', '.status.disruptionsAllowed'),
        count('Disrupted', '.status.disrupted'),
        { name: 'Turn', type: 'string', jsonPath: '.status.turn' },
        // A column of type `date` shows a time in the future as invalid.
        { name: 'Next window', type: 'string', jsonPath: '.status.nextWindow' },
        { name: 'Status', type: 'string', jsonPath: '.status.conditions[?(@.type=="DisruptionAllowed")].reason' },
        age,
      ],
    }),
  ];
}

function define(resource: Resource, schema: z.ZodObject, presentation: Presentation): CustomResourceDefinition {
  const { apiVersion, kind, plural } = resource;
  const [group, version] = apiVersion.split('/');
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: {
        kind,
        listKind: `${kind}List`,
        plural,
        singular: kind.toLowerCase(),
        shortNames: [presentation.shortName],
      },
      versions: [
        {
          name: version,
          served: true,
          storage: true,
          subresources: presentation.subresources,
          additionalPrinterColumns: presentation.columns,
          schema: { openAPIV3Schema: structuralSchema(schema) },
        },
      ],
    },
  };
}

function structuralSchema(schema: z.ZodObject): object {
  const { properties, ...root } = z.toJSONSchema(schema, {
    target: 'openapi-3.0',
    io: 'input',
    override: ({ jsonSchema }) => {
      if (jsonSchema['x-kubernetes-int-or-string']) jsonSchema.anyOf = [{ type: 'integer' }, { type: 'string' }];
    },
  });
  const envelope = { apiVersion: { type: 'string' }, kind: { type: 'string' }, metadata: { type: 'object' } };
  return { ...root, properties: { ...envelope, ...properties } };
}
