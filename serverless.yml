# Millwright on AWS Lambda. docs/deploy-functions.md has the steps.
service: millwright
frameworkVersion: "4"
configValidationMode: error

params:
  default:
    # Names in Secrets Manager.
    settings: millwright/${sls:stage}/settings
    controlKubeconfig: millwright/${sls:stage}/kubeconfig
    # Where the Nodes are, if not in the control cluster.
    targetKubeconfig: ""

provider:
  name: aws
  runtime: nodejs24.x
  architecture: arm64
  # Lambda hands out processor time in proportion to memory; this is one whole core.
  memorySize: 1769
  timeout: 10
  logRetentionInDays: 14
  environment:
    MILLWRIGHT_SETTINGS_SECRET: ${param:settings}
    MILLWRIGHT_WORKER_FUNCTION: ${self:service}-${sls:stage}-worker
  # The role of the three functions that face the network. It cannot read a kubeconfig.
  iam:
    role:
      statements:
        - Effect: Allow
          Action: secretsmanager:GetSecretValue
          Resource: !Sub ${self:custom.secrets}:${param:settings}-??????
        - Effect: Allow
          Action: lambda:InvokeFunction
          Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${self:service}-${sls:stage}-worker
  # For a Redis or an API server in a VPC:
  # vpc:
  #   securityGroupIds: [sg-…]
  #   subnetIds: [subnet-…]

custom:
  secrets: arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret

# `npm run build` makes these bundles.
package:
  individually: true
  excludeDevDependencies: false
  patterns: ["!**"]

functions:
  admission:
    handler: dist/functions/webhooks/index.admission
    package: &webhooks
      patterns: [dist/functions/webhooks/**]
    events:
      - httpApi: POST /admission
      - httpApi: POST /admission/{token}

  watch:
    handler: dist/functions/webhooks/index.watch
    package: *webhooks
    events:
      - httpApi: POST /watch
      - httpApi: POST /watch/{token}

  cron:
    handler: dist/functions/webhooks/index.cron
    package: *webhooks
    # The next tick is the retry.
    maximumRetryAttempts: 0
    events:
      - schedule: rate(1 minute)
      - httpApi: POST /cron
      - httpApi: POST /cron/{token}

  worker:
    handler: dist/functions/worker/index.worker
    package:
      patterns: [dist/functions/worker/**]
    # A run starts no create unless the cloud's whole call deadline is left.
    timeout: 295
    maximumRetryAttempts: 0
    role: WorkerRole
    environment:
      MILLWRIGHT_CONTROL_KUBECONFIG_SECRET: ${param:controlKubeconfig}
      MILLWRIGHT_TARGET_KUBECONFIG_SECRET: ${param:targetKubeconfig}

resources:
  Resources:
    # No rights on EC2: each class brings its own cloud credentials.
    WorkerRole:
      Type: AWS::IAM::Role
      Properties:
        AssumeRolePolicyDocument:
          Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: sts:AssumeRole
              Principal: { Service: lambda.amazonaws.com }
        ManagedPolicyArns:
          # Logs, and a network interface if the function is put in a VPC.
          - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole
        Policies:
          - PolicyName: secrets
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource:
                    - !Sub ${self:custom.secrets}:${param:settings}-??????
                    - !Sub ${self:custom.secrets}:${param:controlKubeconfig}-??????
                    - !Sub ${self:custom.secrets}:${param:targetKubeconfig}-??????
