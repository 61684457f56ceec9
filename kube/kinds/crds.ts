import * as z from 'zod';
import { machineSchema } from './machine.ts';
import { machineClassSchema } from './machine-class.ts';
import { machineDeploymentSchema } from './machine-deployment.ts';
import { machineSetSchema } from './machine-set.ts';
import {
  MachineClasses,
  MachineDeployments,
  MachineSets,
  Machines,
  machineGroup,
  machineVersion,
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

/** The CustomResourceDefinitions of the four kinds, made from the schemas that give their types. */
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
      ],
    }),
  ];
}

function define({ kind, plural }: Resource, schema: z.ZodObject, presentation: Presentation): CustomResourceDefinition {
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${machineGroup}` },
    spec: {
      group: machineGroup,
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
          name: machineVersion,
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
